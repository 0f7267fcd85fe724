//! Showing plugins.

use headstall::{ErrorCode, PluginInfo, Plugins, Result};

use crate::output::{print, print_json, print_table};

pub fn list(plugins: &[PluginInfo], json: bool) -> Result<()> {
    if json {
        return print_json(&plugins);
    }
    let header = ["PLUGIN", "VERSION", "STATE", "ORIGIN", "DESCRIPTION"].map(String::from);
    print_table(std::iter::once(header).chain(plugins.iter().cloned().map(|plugin| {
        let state = match (plugin.enabled, &plugin.problem) {
            (false, _) => "disabled",
            (true, Some(_)) => "cannot run",
            (true, None) => "enabled",
        };
        [
            plugin.id,
            plugin.version,
            state.into(),
            plugin.origin.to_string(),
            plugin.description.unwrap_or_default(),
        ]
    })))
}

pub async fn inspect(plugins: &Plugins<'_>, name: &str, json: bool) -> Result<()> {
    let plugin = match plugins.get(name).await {
        Err(error)
            if *error.code() == ErrorCode::PluginNotFound
                && (name.contains(['.', '/']) || std::path::Path::new(name).is_dir()) =>
        {
            plugins.fetch(name, None).await?.plugin
        }
        known => known?,
    };
    if json {
        return print_json(&plugin);
    }
    provenance(&plugin).iter().try_for_each(print)?;
    plugin
        .previous
        .iter()
        .try_for_each(|version| print(format_args!("  a rollback returns to {version}")))?;
    plugin
        .problem
        .iter()
        .try_for_each(|problem| print(format_args!("It cannot run: {problem}")))?;
    print(if plugin.enabled { "It asks for:" } else { "It is disabled. It asks for:" })?;
    plugin.permissions.iter().try_for_each(|line| print(format_args!("  {line}")))
}

/// Lines that say what the plugin is and where it is from.
pub fn provenance(plugin: &PluginInfo) -> [String; 4] {
    let PluginInfo { id, version, description, origin, digest, source, signer, .. } = plugin;
    [
        format!(
            "{id} {version}{}",
            description.as_ref().map(|text| format!(": {text:?}")).unwrap_or_default()
        ),
        source.as_ref().map_or(format!("  {origin}"), |source| format!("  from {source}")),
        format!("  {digest}"),
        signer
            .as_ref()
            .map_or("  not signed by a trusted key".into(), |name| format!("  signed by {name}")),
    ]
}
