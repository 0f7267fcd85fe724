//! `headstall:agent/tools`.

use wasmtime::component::{Accessor, HasSelf};

use super::{Answer, Guest, answer};
use crate::contract::imports::tools::{Host, HostWithStore, ToolCall, ToolResult, ToolSpec};

impl Host for Guest {
    fn list(&mut self) -> Answer<Vec<ToolSpec>> {
        let turn = self.turn_granted("tools", |grants| grants.tools);
        Ok(turn.map(|turn| turn.tools()).map_err(Into::into))
    }

    fn offered(&mut self) -> Answer<Vec<String>> {
        let turn = self.turn_granted("tools", |grants| grants.tools);
        Ok(turn.map(|turn| turn.offered_tools()).map_err(Into::into))
    }

    fn repair(&mut self, call: ToolCall) -> Answer<()> {
        let turn = self.turn_granted("tools", |grants| grants.tools);
        Ok(turn.and_then(|turn| turn.repair_call(call.try_into()?)).map_err(Into::into))
    }
}

impl<T: Send> HostWithStore<T> for HasSelf<Guest> {
    async fn call(store: &Accessor<T, Self>, call: ToolCall) -> Answer<ToolResult> {
        let turn = store.with(|mut store| store.get().turn_granted("tools", |grants| grants.tools));
        let started = turn.and_then(|turn| turn.call_tool(call.try_into()?));
        Ok(answer(started).await.map(|result| (&result).into()))
    }
}
