//! A host that stays up between turns.

use std::sync::Arc;

use headstall::{Config, Home, Host, TenantId, TurnRequest, Unattended};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{Reply, World};

pub struct Resident {
    pub host: Host,
    pub runtime: Runtime,
    pub world: World,
}

impl Resident {
    pub fn new(world: World) -> Self {
        let builder = Host::builder(Home::open(world.home()).unwrap())
            .config(Config::load(world.config_file()).unwrap())
            .helper(env!("CARGO_BIN_EXE_headstall"));
        let runtime = Runtime::new().unwrap();
        Self { host: runtime.block_on(builder.build()).unwrap(), world, runtime }
    }

    /// The result of a turn in session `s`.
    pub fn play(&self, text: &str, replies: impl IntoIterator<Item = Reply>) -> Value {
        self.world.model.will(replies);
        let request =
            TurnRequest::new(text).session("s".parse().unwrap()).workspace(self.world.workspace());
        let tenant = self.host.tenant(TenantId::local());
        json!(self.runtime.block_on(tenant.run(request, Arc::new(Unattended))))
    }
}
