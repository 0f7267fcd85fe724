//! Hosted models, against scripted providers that enforce the real ones' rules.

mod catalog;
mod errors;
mod money;
mod openclaw;
mod quirks;
mod random;
mod repairs;
mod sdks;
mod strict;
mod subscription;

use std::sync::Arc;

use parking_lot::Mutex;

use self::strict::{Intent, Server};
use crate::support::*;

/// A world in which each of the strict models answers.
struct Hosted {
    world: World,
    server: Arc<Mutex<Server>>,
}

impl Hosted {
    fn new(model: &str) -> Self {
        let (world, server) = (World::new(), Arc::<Mutex<Server>>::default());
        let providers = strict::providers(&world.model.url());
        let world = world
            .with(json!({ "models": { "providers": providers } }))
            .with_defaults(json!({ "model": model }))
            .on_runtime("pi");
        let shared = server.clone();
        world.model.answers(move |request| shared.lock().answer(request));
        Self { world, server }
    }

    fn with(self, change: impl FnOnce(World) -> World) -> Self {
        Self { world: change(self.world), ..self }
    }

    fn thinking(self, level: &str) -> Self {
        self.with(|world| world.with_defaults(json!({ "thinkingDefault": level })))
    }

    /// Runs a turn in which the model means to do these things, and then to answer.
    fn play(&self, intents: impl IntoIterator<Item = Intent>) -> Finished {
        self.server.lock().intents = intents.into_iter().collect();
        self.world.run("go")
    }

    /// The same, for a turn that must complete with no request refused.
    #[track_caller]
    fn complete(&self, intents: impl IntoIterator<Item = Intent>) -> Finished {
        let turn = self.play(intents);
        assert_eq!(self.server.lock().refusals, [""; 0]);
        assert_eq!(turn.answer(), strict::ANSWER);
        turn
    }

    fn switch_to(&self, model: &str) {
        self.world.run(&format!("/model {model}")).answer();
    }
}

/// An error as most providers shape one.
fn refusal(status: u16, message: &str) -> Reply {
    Reply::status(status, json!({ "error": { "message": message } }))
}

fn list_files() -> Intent {
    Intent::Call(vec![("ls", json!({}))])
}
