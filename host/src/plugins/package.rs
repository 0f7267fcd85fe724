//! A plugin's file: one component, with its manifest in a custom section.

use std::borrow::Cow;

use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{Chunk, Parser, Payload};

use super::invalid;
use super::manifest::Manifest;
use crate::Result;
use crate::contract::{PACKAGE, VERSION};

const MANIFEST_SECTION: &str = "headstall-manifest";

/// Makes a plugin's file from the text of its `plugin.toml` and from its code, which is a
/// component or a module built with wit-bindgen.
pub fn pack(wasm: &[u8], manifest: &[u8]) -> Result<Vec<u8>> {
    let mut component = if Parser::is_core_wasm(wasm) {
        wit_component::ComponentEncoder::default()
            .validate(true)
            .module(wasm)
            .and_then(|mut encoder| encoder.encode())
            .map_err(|cause| invalid(format!("cannot make a component of the module: {cause:#}")))?
    } else {
        wasm.to_vec()
    };
    CustomSection { name: MANIFEST_SECTION.into(), data: manifest.into() }
        .append_to_component(&mut component);
    Package::read(&component[..])?;
    Ok(component)
}

/// A plugin whose manifest has been read. None of its code has been compiled or run.
pub struct Package<'a> {
    pub manifest: Manifest,
    pub component: Cow<'a, [u8]>,
    /// It exports `doctor`.
    pub checks_itself: bool,
}

impl<'a> Package<'a> {
    pub fn read(component: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        let component = component.into();
        if !Parser::is_component(&component) {
            return Err(invalid(
                "it is not a WebAssembly component; make one with `headstall plugin build`",
            ));
        }
        let outline = Outline::of(&component).map_err(|cause| {
            invalid(format!("it is damaged or cut short ({cause}); get it again"))
        })?;
        let manifest = match outline.manifests[..] {
            [manifest] => Manifest::parse(manifest)?,
            [] => {
                return Err(invalid("it has no manifest; build it with `headstall plugin build`"));
            }
            _ => return Err(invalid("it has more than one manifest; build it afresh")),
        };
        let exported = |interface: &&str| {
            let name = format!("{PACKAGE}/{interface}@");
            outline.exports.iter().any(|export| export.starts_with(&name))
        };
        if let Some(missing) = manifest.interfaces().find(|interface| !exported(interface)) {
            return Err(invalid(format!(
                "its manifest needs the export {PACKAGE}/{missing}@{VERSION}, which its code \
                 lacks; export that, or remove its section from plugin.toml"
            )));
        }
        let checks_itself = exported(&"doctor");
        Ok(Self { manifest, component, checks_itself })
    }
}

/// The outermost component's own sections.
#[derive(Default)]
struct Outline<'a> {
    manifests: Vec<&'a [u8]>,
    exports: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    fn of(mut rest: &'a [u8]) -> anyhow::Result<Self> {
        let mut outline = Self::default();
        let mut parser = Parser::new(0);
        while let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? {
            rest = &rest[consumed..];
            match payload {
                Payload::CustomSection(section) if section.name() == MANIFEST_SECTION => {
                    outline.manifests.push(section.data());
                }
                Payload::ComponentExportSection(exports) => {
                    for export in exports {
                        outline.exports.push(export?.name.name);
                    }
                }
                Payload::ModuleSection { unchecked_range, .. }
                | Payload::ComponentSection { unchecked_range, .. } => {
                    let after = rest.get(unchecked_range.len()..);
                    rest = after.ok_or_else(|| anyhow::anyhow!("a section ends early"))?;
                }
                Payload::End(_) => break,
                _ => {}
            }
        }
        Ok(outline)
    }
}
