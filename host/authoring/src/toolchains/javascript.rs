//! JavaScript is built by the scripts in `sdk/js/build`, which run on Node.js with jco's bundler.

use std::path::{Path, PathBuf};

use headstall_sandbox::plugins::Manifest;
use serde_json::{Value, json};

use super::{SUPPLIED, run, supply_world, tool};
use crate::scaffold::Language;

const PROGRAMS: &str = "node_modules/.bin";
const NO_NODE: &str = "install Node.js 20 or later";

pub async fn compile(folder: &Path, script: &str, manifest: &Manifest) -> anyhow::Result<PathBuf> {
    let (_, output) = supply_world(Language::Js, folder, manifest)?;
    let interfaces = std::collections::BTreeSet::from_iter(manifest.interfaces());
    let hooks = Vec::from_iter(manifest.hooks.keys().map(ToString::to_string));
    let order = json!({ "script": script, "interfaces": interfaces, "hooks": hooks });
    run_script(folder, "main", order).await.map(|()| output)
}

/// Installs the packages that `folder` needs, unless a folder above it has the compiler.
pub async fn install(folder: &Path) -> anyhow::Result<()> {
    if !folder.ancestors().any(|above| above.join(PROGRAMS).join("jco").exists()) {
        let mut npm = tool("npm", folder, "", NO_NODE)?;
        run(npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund"])).await?;
    }
    Ok(())
}

pub async fn run_script(folder: &Path, name: &str, mut order: Value) -> anyhow::Result<()> {
    let jco = tool("jco", folder, PROGRAMS, &format!("run `npm install` in {}", folder.display()))?;
    order["jco"] = jco.as_std().get_program().to_string_lossy().into();
    let mut node = tool("node", folder, "", NO_NODE)?;
    node.arg(format!("{SUPPLIED}/sdk/build/{name}.js")).arg(order.to_string());
    run(&mut node).await.map(drop)
}
