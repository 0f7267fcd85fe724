//! The outermost component's own sections, read without compiling anything.

use std::ops::Range;

use anyhow::Context;
use headstall_types::{Result, text};
use wasmparser::{Chunk, Parser, Payload};

use super::invalid;
use crate::contract::{PACKAGE, VERSION};

pub const MANIFEST_SECTION: &str = "headstall-manifest";

/// The magic bytes of an ELF file, which is what wasmtime compiles to on every system.
const NATIVE_CODE: &[u8] = b"\x7fELF";

#[derive(Default)]
pub struct Outline<'a> {
    /// Each manifest's text, and the byte range of its whole section.
    pub manifests: Vec<(&'a [u8], Range<usize>)>,
    pub imports: Vec<&'a str>,
    pub exports: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    pub fn of(component: &'a [u8]) -> Result<Self> {
        if component.starts_with(NATIVE_CODE) {
            return Err(invalid(
                "it is precompiled code, which cannot be sandboxed; get the WebAssembly component",
            ));
        }
        if !Parser::is_component(component) {
            return Err(invalid(
                "it is not a WebAssembly component; make one with `headstall plugin build`",
            ));
        }
        Self::parse(component)
            .map_err(|cause| invalid(format!("it is damaged or cut short ({cause}); get it again")))
    }

    fn parse(component: &'a [u8]) -> anyhow::Result<Self> {
        let (mut outline, mut parser, mut at) = (Self::default(), Parser::new(0), 0);
        loop {
            let rest = component.get(at..).context("a section ends early")?;
            let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? else { break };
            let section = at..at + consumed;
            at = section.end;
            match payload {
                Payload::CustomSection(custom) if custom.name() == MANIFEST_SECTION => {
                    outline.manifests.push((custom.data(), section));
                }
                Payload::ComponentImportSection(imports) => {
                    for import in imports {
                        outline.imports.push(import?.name.name);
                    }
                }
                Payload::ComponentExportSection(exports) => {
                    for export in exports {
                        outline.exports.push(export?.name.name);
                    }
                }
                Payload::ModuleSection { unchecked_range, .. }
                | Payload::ComponentSection { unchecked_range, .. } => at += unchecked_range.len(),
                Payload::End(_) => break,
                _ => {}
            }
        }
        Ok(outline)
    }

    /// The contract's interfaces that it exports, such as `tool-hooks`.
    pub fn interfaces(&self) -> Vec<String> {
        self.exports.iter().filter_map(|name| Some(of_contract(name)?.0.into())).collect()
    }

    /// Refuses a component that needs a newer contract or an unknown import, without compiling it.
    pub fn check_contract(&self) -> Result<()> {
        let own = semver::Version::parse(VERSION).map_err(invalid)?;
        let is_newer = |name: &&&str| {
            of_contract(name).is_some_and(|(_, version)| {
                semver::Version::parse(version).is_ok_and(|version| version > own)
            })
        };
        let newer = Vec::from_iter(self.imports.iter().chain(&self.exports).filter(is_newer));
        if !newer.is_empty() {
            return Err(invalid(format!(
                "it is built for a newer contract, with {}, and this host has {PACKAGE}@{VERSION}; \
                 upgrade Headstall",
                text::clip_message(&text::list(newer))
            )));
        }
        let is_unknown = |name: &&&str| {
            name.contains(':') && !name.starts_with("wasi:") && of_contract(name).is_none()
        };
        let Some(name) = self.imports.iter().find(is_unknown) else { return Ok(()) };
        let remedy = match name.starts_with("jco:node/") {
            true => "a plugin has no part of Node.js; `plugin build` supplies the web's globals",
            false => "build it again with only the contract and WASI",
        };
        let name = text::clip(name, 200);
        Err(invalid(format!("it imports `{name}`, which no host provides; {remedy}")))
    }
}

/// The interface and the version in `headstall:agent/INTERFACE@VERSION`.
fn of_contract(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(PACKAGE)?.strip_prefix('/')?.split_once('@')
}
