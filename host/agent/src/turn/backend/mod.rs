//! A turn whose loop runs in a backend: its programs, their model requests and their own tools.

mod attached;
mod native;
mod proxy;

use std::collections::HashMap;
use std::sync::Arc;

use headstall_types::{Error, Usage};
use parking_lot::Mutex;

use self::attached::Attached;
use self::native::NativeCall;
use crate::programs::Payer;

pub struct Backend {
    pub payer: Payer,
    /// The model of the session's last turn, on which a backend may compact before it moves on.
    last_model: Option<String>,
    programs: tokio::sync::Mutex<Vec<Arc<Attached>>>,
    /// Those that have been screened and have no result, by id.
    calls: Mutex<HashMap<String, NativeCall>>,
    /// The latest request through the proxy.
    latest_request: Mutex<Option<Result<Usage, Error>>>,
}

impl Backend {
    pub fn new(payer: Payer, last_model: Option<String>) -> Self {
        let (programs, calls, latest_request) = Default::default();
        Self { payer, last_model, programs, calls, latest_request }
    }

    /// The tokens of the latest request, which tell how full the backend's context is.
    pub fn latest_usage(&self) -> Option<Usage> {
        self.latest_request.lock().clone()?.ok()
    }
}
