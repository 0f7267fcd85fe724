//! A home, a workspace and a scripted model of one test's own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Called, Finished, Model, Part, Postgres, Reply, Running, guests, say, user};

pub struct World {
    pub model: Model,
    /// A second scripted server, for plugins to fetch from.
    pub site: Model,
    scratch: TempDir,
    config: Value,
    drops_root: bool,
}

impl World {
    pub fn new() -> Self {
        guests::require_setup();
        let world = Self {
            model: Model::start(),
            site: Model::start(),
            scratch: TempDir::new().unwrap(),
            config: json!({}),
            drops_root: false,
        };
        // Tests share compiled code, which would otherwise take most of their time.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("code-cache");
        for folder in [&cache, &world.home(), &world.workspace()] {
            fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(cache, world.home().join("cache")).unwrap();
        let url = world.model.url();
        let own_bwrap =
            Some(guests::tools().join("bubblewrap/bin/bwrap")).filter(|file| file.exists());
        world.with(json!({
            "programs": { "bwrap": own_bwrap.map(|file| json!({ "command": file })) },
            "models": { "providers": { "local": { "baseUrl": url } } },
            "agents": { "defaults": { "model": "local/m" } },
            "plugins": {
                "load": { "paths": [] },
                "entries": { "pi": { "config": { "retryDelayMs": 1 } } },
            },
        }))
    }

    /// A world whose programs run as a user who is not root, and who owns all of [`Self::root`].
    pub fn unprivileged() -> Self {
        let world = Self { drops_root: user::is_root(), ..Self::new() };
        if world.drops_root {
            let link = world.home().join("cache");
            fs::remove_file(&link).unwrap();
            std::os::unix::fs::symlink(user::code_cache(), link).unwrap();
            user::give(&user::code_cache());
        }
        world
    }

    /// Merges `more` into the config.
    pub fn with(mut self, more: Value) -> Self {
        merge(&mut self.config, more);
        fs::write(self.config_file(), format!("{:#}", self.config)).unwrap();
        self
    }

    pub fn with_provider(self, settings: Value) -> Self {
        self.with(json!({ "models": { "providers": { "local": settings } } }))
    }

    pub fn with_api(self, api: Api) -> Self {
        self.with_provider(json!({ "api": api.name() }))
    }

    pub fn with_limit(self, key: &str, value: u32) -> Self {
        self.with(json!({ "limits": { key: value } }))
    }

    pub fn with_settings(self, plugin: &str, settings: Value) -> Self {
        self.with(json!({ "plugins": { "entries": { plugin: { "config": settings } } } }))
    }

    pub fn with_rules(self, rules: Value) -> Self {
        self.with_settings("tool-policy", json!({ "rules": rules }))
    }

    pub fn with_plugin(self, component: &[u8]) -> Self {
        let mut paths = self.config["plugins"]["load"]["paths"].as_array().unwrap().clone();
        let file = self.root().join(format!("plugin{}.wasm", paths.len()));
        fs::write(&file, component).unwrap();
        paths.push(json!(file));
        self.with(json!({ "plugins": { "load": { "paths": paths } } }))
    }

    /// Adds the test hook as `id`, with these manifest sections, to do `act`.
    pub fn with_hook(self, id: &str, sections: &str, act: Value) -> Self {
        let manifest = format!("id = '{id}'\nversion = '0.1.0'\n{sections}");
        self.with_plugin(&guests::repack("tests/guests/test-hook", &manifest))
            .with_settings(id, act)
    }

    /// Adds the test hook as `id`, on these hooks and with these grants.
    pub fn with_hooks(self, id: &str, hooks: &str, grants: &str, act: Value) -> Self {
        let hooks = hooks.split_whitespace().map(|hook| format!("[hooks.{hook}]\n"));
        let grants = grants.split_whitespace().map(|grant| format!("{grant} = true\n"));
        self.with_hook(
            id,
            &String::from_iter(hooks.chain(["[grants]\n".into()]).chain(grants)),
            act,
        )
    }

    pub fn with_example(self, folder: &'static str) -> Self {
        self.with_plugin(&fs::read(guests::build_plugin(folder)).unwrap())
    }

    pub fn with_entry(self, plugin: &str, entry: Value) -> Self {
        self.with(json!({ "plugins": { "entries": { plugin: entry } } }))
    }

    /// Adds the test harness as `id`, with this rest of a manifest after `[harness]`.
    pub fn with_harness(self, id: &str, rest: &str) -> Self {
        let manifest = format!("id = '{id}'\nversion = '0.1.0'\n[harness]\n{rest}");
        self.with_plugin(&guests::repack("tests/guests/test-harness", &manifest))
    }

    /// Runs turns on the test harness, with every grant.
    pub fn on_test_harness(self) -> Self {
        self.with_harness("stray", "[grants]\nmodel = true\ntools = true")
            .with(json!({ "agents": { "defaults": { "agentRuntime": { "id": "stray" } } } }))
    }

    /// Has the real Codex, Claude Code and OpenCode.
    pub fn with_vendor_harnesses(self) -> Self {
        self.with_codex_at(guests::npm_program("codex")).with(json!({ "programs": {
            "claude": { "command": guests::npm_binary("@anthropic-ai/claude-code", "claude") },
            "opencode": { "command": guests::npm_binary("opencode", "bin/opencode") },
        } }))
    }

    pub fn on_runtime(self, id: &str) -> Self {
        self.with_defaults(json!({ "agentRuntime": { "id": id } }))
    }

    /// Has the real vendors' programs, on a `model` that the scripted one answers for.
    pub fn on_vendor_model(self, model: &str) -> Self {
        self.with_vendor_harnesses()
            .with_scripted_vendors()
            .with_defaults(json!({ "model": model }))
    }

    pub fn on_codex(self) -> Self {
        self.on_vendor_model("openai/gpt-5.5").on_runtime("codex")
    }

    pub fn on_claude_code(self) -> Self {
        self.on_vendor_model("anthropic/claude-opus-4-7").on_runtime("claude-cli")
    }

    pub fn on_opencode(self) -> Self {
        self.with_vendor_harnesses()
            .with_defaults(json!({ "runtime": "acp", "agentId": "opencode" }))
    }

    /// How many processes are working in the workspace.
    pub fn processes(&self) -> usize {
        let workspace = self.workspace().canonicalize().unwrap();
        let folders = fs::read_dir("/proc").unwrap().flatten();
        folders
            .filter(|folder| {
                folder.path().join("cwd").read_link().is_ok_and(|cwd| cwd == workspace)
            })
            .count()
    }

    pub fn with_codex_at(self, program: impl AsRef<Path>) -> Self {
        self.with(json!({ "programs": { "codex": { "command": program.as_ref() } } }))
    }

    /// Has the scripted model answer for the built-in providers too.
    pub fn with_scripted_vendors(self) -> Self {
        let provider = json!({ "baseUrl": self.model.url(), "apiKey": "sk-scripted" });
        self.with(
            json!({ "models": { "providers": { "openai": provider, "anthropic": provider } } }),
        )
    }

    pub fn with_defaults(self, settings: Value) -> Self {
        self.with(json!({ "agents": { "defaults": settings } }))
    }

    /// Saves the config with `agents` as this text, and returns all that was saved.
    pub fn save_agents(&self, text: &str) -> String {
        let mut rest = self.config.clone();
        rest.as_object_mut().unwrap().remove("agents");
        let saved = format!("{{\n  agents: {text},\n  {}\n", &rest.to_string()[1..]);
        fs::write(self.config_file(), &saved).unwrap();
        saved
    }

    /// The user's `$HOME`. It holds Headstall's home and the workspace.
    pub fn root(&self) -> &Path {
        self.scratch.path()
    }

    pub fn home(&self) -> PathBuf {
        self.root().join("home")
    }

    pub fn config_file(&self) -> PathBuf {
        self.home().join("headstall.json")
    }

    pub fn workspace(&self) -> PathBuf {
        self.root().join("work")
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let file = self.workspace().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.workspace().join(path)).unwrap();
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.workspace().join(path)).ok()
    }

    /// One of the user's own programs, in the workspace, with none of the tests' environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = if self.drops_root {
            user::give(self.root());
            user::command(program)
        } else {
            Command::new(program)
        };
        command.current_dir(self.workspace()).stdin(Stdio::null()).env_clear();
        command.env("PATH", guests::search_path()).env("HOME", self.root());
        command
    }

    /// Runs a script as the user does, outside any jail, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.program("/bin/bash").args(["-ec", script]).output().unwrap();
        Finished::from(output).succeeded().into()
    }

    /// `headstall`, as a [`Self::program`].
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_headstall"));
        command.args(arguments).env("HEADSTALL_HOME", self.home()).env("HEADSTALL_LOG", "info");
        command
    }

    pub fn headstall(&self, arguments: &[&str]) -> Finished {
        self.command(arguments).env_remove("HEADSTALL_LOG").output().unwrap().into()
    }

    /// What a command prints with `--json`.
    #[track_caller]
    pub fn ask(&self, arguments: &[&str]) -> Value {
        let finished = self.headstall(&[arguments, &["--json"]].concat());
        finished.json().pop().unwrap_or_else(|| panic!("{finished:#?}"))
    }

    /// A turn in session `s`, with JSON events.
    pub fn turn(&self, prompt: &str) -> Command {
        self.command(&["run", "--json", "--session", "s", prompt])
    }

    pub fn start(&self, prompt: &str) -> Running {
        Running::start(&mut self.turn(prompt))
    }

    pub fn run(&self, prompt: &str) -> Finished {
        self.start(prompt).finish()
    }

    /// Runs a turn whose model gives these replies.
    pub fn play(&self, replies: impl IntoIterator<Item = Reply>) -> Finished {
        self.model.will(replies);
        self.run("go")
    }

    /// Runs a turn in which the model makes these calls at once.
    #[track_caller]
    pub fn calls<const N: usize>(&self, calls: [(&str, Value); N]) -> [Called; N] {
        let calls = calls.map(|(name, arguments)| Part::call(name, arguments));
        let turn = self.play([Reply::Whole(calls.into()), say("done")]);
        assert_eq!(turn.answer(), "done");
        turn.results_of(turn.asked_together()).try_into().unwrap()
    }

    #[track_caller]
    pub fn call(&self, name: &str, arguments: Value) -> Called {
        let [result] = self.calls([(name, arguments)]);
        result
    }

    #[track_caller]
    pub fn exec(&self, command: &str) -> Called {
        self.call("exec", json!({ "command": command }))
    }

    /// Runs one statement on whichever database it has, and returns the first column.
    pub fn sql(&self, statement: &str) -> Vec<String> {
        if let Some(url) = self.config["storage"]["url"].as_str() {
            return Postgres { url: url.into() }.run(statement);
        }
        let database = rusqlite::Connection::open(self.home().join("headstall.db")).unwrap();
        let text = |row: &rusqlite::Row| {
            row.get(0).or_else(|_| row.get(0).map(|number: i64| number.to_string()))
        };
        let mut statement = database.prepare(statement).unwrap();
        statement.query_map([], text).unwrap().map(Result::unwrap).collect()
    }

    /// Whether any of Headstall's stored data holds `text`.
    pub fn has_stored(&self, text: &str) -> bool {
        let files =
            ["headstall.db", "headstall.db-wal"].map(|name| fs::read(self.home().join(name)));
        files.iter().flatten().any(|bytes| String::from_utf8_lossy(bytes).contains(text))
    }

    /// The text of each of the user's entries in session `s`.
    pub fn prompts(&self) -> Vec<String> {
        let typed = self.history().into_iter().filter(|entry| entry["role"] == "user");
        typed.map(|entry| entry["content"][0]["text"].as_str().unwrap().into()).collect()
    }

    /// What session `s` holds.
    pub fn history(&self) -> Vec<Value> {
        let shown =
            self.headstall(&["sessions", "show", "s", "--json"]).json().pop().unwrap_or_default();
        shown["messages"].as_array().cloned().unwrap_or_default()
    }
}

fn merge(config: &mut Value, more: Value) {
    match more {
        Value::Object(fields) if config.is_object() => {
            fields.into_iter().for_each(|(key, field)| merge(&mut config[key], field));
        }
        more => *config = more,
    }
}
