//! `CONNECT`, for the hosts that a program is granted.

use axum::extract::Request;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::task::JoinSet;

use super::Sponsor;
use crate::{Error, Result};

/// Far more than a sign-in needs.
const MAX_TUNNELS: usize = 32;

#[derive(Default)]
pub struct Tunnels(Mutex<JoinSet<anyhow::Result<(u64, u64)>>>);

impl Tunnels {
    pub async fn open(&self, turn: &dyn Sponsor, request: Request) -> Result<()> {
        let target = request.uri().host().zip(request.uri().port_u16());
        let (host, port) =
            target.ok_or_else(|| Error::invalid_request("name a host and a port"))?;
        let mut far = turn.dial(host, port).await?;
        let mut tunnels = self.0.lock();
        while tunnels.try_join_next().is_some() {}
        if tunnels.len() == MAX_TUNNELS {
            return Err(Error::invalid_request(format!("{MAX_TUNNELS} tunnels are open already")));
        }
        tunnels.spawn(async move {
            let mut near = TokioIo::new(hyper::upgrade::on(request).await?);
            Ok(copy_bidirectional(&mut near, &mut far).await?)
        });
        Ok(())
    }

    pub fn close_all(&self) {
        self.0.lock().abort_all();
    }
}
