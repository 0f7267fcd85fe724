//! A ChatGPT login as Codex saves it, and the server that renews it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Reply, World};

/// As the end of a token, in seconds since 1970.
pub const FAR_FUTURE: u64 = 4_000_000_000;

/// As at OpenAI, a refresh token serves once.
pub struct Issuer {
    file: PathBuf,
    /// The number of renewals, and the latest access token.
    state: Arc<Mutex<(usize, String)>>,
}

pub fn chatgpt_token(expiry: u64) -> String {
    let account = json!({ "chatgpt_plan_type": "plus", "chatgpt_account_id": "barn" });
    let claims = json!({ "exp": expiry, "https://api.openai.com/auth": account });
    [json!({ "alg": "none" }), claims, json!("")]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".")
}

impl Issuer {
    /// Gives the user a login of their own, whose token ends at `expiry`. The world's model stands
    /// in for ChatGPT, and its site for the issuer.
    pub fn start(world: World, expiry: u64) -> (World, Self) {
        let (file, token) = (world.root().join(".codex/auth.json"), chatgpt_token(expiry));
        let tokens = json!({ "id_token": token, "access_token": token, "refresh_token": "refresh-0", "account_id": "barn" });
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(
            &file,
            json!({ "tokens": tokens, "last_refresh": "2026-01-01T00:00:00Z" }).to_string(),
        )
        .unwrap();

        let state = Arc::new(Mutex::new((0, token)));
        let shared = state.clone();
        world.site.answers_forms(move |form: HashMap<String, String>| {
            let (renewals, token) = &mut *shared.lock();
            let expected =
                ["refresh_token", "app_EMoamEEZ73f0CkXaXp7hrann", &format!("refresh-{renewals}")];
            if ["grant_type", "client_id", "refresh_token"].map(|key| &*form[key]) != expected {
                return Reply::status(401, json!({ "error": { "code": "refresh_token_reused" } }));
            }
            *renewals += 1;
            *token = chatgpt_token(FAR_FUTURE + *renewals as u64);
            Reply::status(
                200,
                json!({ "access_token": token, "refresh_token": format!("refresh-{renewals}") }),
            )
        });
        let origins =
            json!({ "chatgpt.com": world.model.url(), "auth.openai.com": world.site.url() });
        (world.with_entry("codex", json!({ "origins": origins })), Self { file, state })
    }

    /// The same, with the login shared with Headstall.
    pub fn sign_in(world: World, expiry: u64) -> (World, Self) {
        let (world, issuer) = Self::start(world, expiry);
        world.headstall(&["login", "openai", "--reuse"]).succeeded();
        (world, issuer)
    }

    pub fn renewals(&self) -> usize {
        self.state.lock().0
    }

    pub fn access_token(&self) -> String {
        self.state.lock().1.clone()
    }

    /// What the user's file holds now.
    pub fn saved(&self) -> Value {
        serde_json::from_slice(&std::fs::read(&self.file).unwrap()).unwrap()
    }
}
