use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::bindings::config_schema::api::Guest;
use crate::{Error, Result, code, host, tool};

/// A plugin's settings. `headstall plugin build` puts their schema in the manifest, and the host
/// holds the user's config to it before the plugin runs.
///
/// ```
/// use headstall_sdk::{Config, testing};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// #[serde(deny_unknown_fields)]
/// struct Settings {
///     /// The most that one command may take.
///     seconds: u32,
/// }
///
/// impl Config for Settings {}
///
/// headstall_sdk::export!(Settings: Config);
///
/// testing::set_config(r#"{"seconds": 5}"#);
/// assert_eq!(Settings::get()?.seconds, 5);
/// # Ok::<_, headstall_sdk::Error>(())
/// ```
pub trait Config: DeserializeOwned + JsonSchema {
    /// What the user has put under `plugins.entries.<id>.config`.
    fn get() -> Result<Self> {
        config()
    }
}

/// Reads the settings of a plugin whose schema is written by hand, under `[config]`.
pub fn config<T: DeserializeOwned>() -> Result<T> {
    serde_json::from_str(&host::config::get()).map_err(|cause| {
        Error::new(code::INVALID_CONFIG, format!("the plugin's config is wrong: {cause}"))
    })
}

impl<T: Config> Guest for T {
    fn schema() -> String {
        tool::schema_of::<T>()
    }
}
