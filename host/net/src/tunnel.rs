//! The tunnels that `CONNECT` requests have opened. They end when this is dropped.

use axum::extract::Request;
use headstall_types::{Error, Result};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::task::JoinSet;

use super::Stream;

pub struct Tunnels {
    open: Mutex<JoinSet<anyhow::Result<(u64, u64)>>>,
    limit: usize,
}

impl Tunnels {
    pub fn new(limit: usize) -> Self {
        Self { open: Mutex::default(), limit }
    }

    /// Connects the client to `far`, once the client has been told that `request` succeeded.
    pub fn open(&self, request: Request, mut far: Stream) -> Result<()> {
        let mut open = self.open.lock();
        while open.try_join_next().is_some() {}
        if open.len() == self.limit {
            return Err(Error::invalid_request(format!("{} tunnels are open already", self.limit)));
        }
        open.spawn(async move {
            let mut near = TokioIo::new(hyper::upgrade::on(request).await?);
            Ok(copy_bidirectional(&mut near, &mut far).await?)
        });
        Ok(())
    }

    pub fn close_all(&self) {
        self.open.lock().abort_all();
    }
}
