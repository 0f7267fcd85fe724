//! The front matter of a skill, which is often not quite valid YAML.

use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
#[doc(hidden)]
pub struct FrontMatter {
    pub name: Option<String>,
    pub description: String,
    #[serde(default)]
    pub disable_model_invocation: bool,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    openclaw: OpenClaw,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenClaw {
    skill_key: Option<String>,
}

#[doc(hidden)]
impl FrontMatter {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut lines = text.trim_start().lines();
        let is_fence = |line: &str| line.trim_end() == "---";
        if !lines.next().is_some_and(is_fence) {
            return Err("it must start with `---`, a `description: …` line, and `---`");
        }
        let lines = Vec::from_iter(lines.take_while(|line| !is_fence(line)));
        let parsed = yaml(&lines.join("\n")).or_else(|| Self::key_by_key(&lines));
        parsed
            .filter(|parsed| !parsed.description.trim().is_empty())
            .ok_or("its front matter has no `description: …` line")
    }

    /// Its key under `skills.entries`, if that is not its name.
    pub fn config_key(&self) -> Option<&str> {
        self.metadata.openclaw.skill_key.as_deref()
    }

    /// Parses each key separately, so that an invalid `argument-hint: [a] [b]` breaks no other. A
    /// value that is not YAML, such as `Use when: it rains`, is taken as it is written.
    fn key_by_key(lines: &[&str]) -> Option<Self> {
        let field = |key: &str| {
            let first = lines.iter().enumerate().find_map(|(index, line)| {
                Some((index, line.strip_prefix(key)?.trim_start().strip_prefix(':')?))
            });
            let (index, start) = first?;
            let is_indented = |line: &&&str| line.chars().next().is_none_or(char::is_whitespace);
            let rest = lines[index + 1..].iter().take_while(is_indented);
            Some(rest.fold(start.to_owned(), |value, line| value + "\n" + line))
        };
        let text = |key| field(key).map(|written| value(&written).unwrap_or(written));
        Some(Self {
            name: text("name").filter(|name| !name.trim().is_empty()),
            description: text("description")?,
            disable_model_invocation: text("disable-model-invocation").is_some_and(|written| {
                matches!(&*written.trim().to_lowercase(), "true" | "yes" | "on" | "1")
            }),
            metadata: field("metadata").and_then(|written| value(&written)).unwrap_or_default(),
        })
    }
}

/// Reads what follows a key's colon.
fn value<T: DeserializeOwned>(written: &str) -> Option<T> {
    #[derive(Deserialize)]
    struct Field<T> {
        value: T,
    }
    yaml::<Field<T>>(&format!("value: {written}")).map(|field| field.value)
}

fn yaml<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_saphyr::from_str(text).ok()
}
