//! Generated code. It is public only because `export!` expands in the plugin's crate.
//!
//! Each kind of plugin has a world of its own, so that a plugin exports only the kinds it names.

#![allow(missing_docs, reason = "generated")]

wit_bindgen::generate!({
    inline: "
        package headstall:sdk;
        world imports {
            include headstall:agent/services@1.0.0;
            import headstall:agent/compatibility@1.0.0;
            import headstall:agent/http-streams@1.0.0;
            import headstall:agent/model@1.0.0;
            import headstall:agent/model-proxy@1.0.0;
            import headstall:agent/native@1.0.0;
            import headstall:agent/program@1.0.0;
            import headstall:agent/timers@1.0.0;
            import headstall:agent/tools@1.0.0;
            import headstall:agent/turn@1.0.0;
        }
    ",
    path: "wit",
    generate_all,
    generate_unused_types: true,
    additional_derives: [PartialEq],
});

/// A module for each world, which shares the imports above and names its export `api`.
macro_rules! worlds {
    ($($name:ident: $world:tt, $macro:tt $(, $import:tt => $shared:ident)*;)*) => {$(
        pub mod $name {
            wit_bindgen::generate!({
                world: $world,
                pub_export_macro: true,
                export_macro_name: $macro,
                additional_derives: [PartialEq],
                with: {
                    "headstall:agent/clock@1.0.0": crate::wit::clock,
                    "headstall:agent/config@1.0.0": crate::wit::config,
                    "headstall:agent/history@1.0.0": crate::wit::history,
                    "headstall:agent/http@1.0.0": crate::wit::http,
                    "headstall:agent/log@1.0.0": crate::wit::log,
                    "headstall:agent/random@1.0.0": crate::wit::random,
                    "headstall:agent/state@1.0.0": crate::wit::state,
                    "headstall:agent/types@1.0.0": crate::wit::types,
                    $($import: crate::wit::$shared,)*
                },
            });

            pub use self::exports::headstall::agent::$name as api;
        }
    )*};
}

worlds! {
    harness: "harness-plugin", "export_harness",
        "headstall:agent/compatibility@1.0.0" => compatibility,
        "headstall:agent/http-streams@1.0.0" => http_streams,
        "headstall:agent/model@1.0.0" => model,
        "headstall:agent/model-proxy@1.0.0" => model_proxy,
        "headstall:agent/native@1.0.0" => native,
        "headstall:agent/program@1.0.0" => program,
        "headstall:agent/timers@1.0.0" => timers,
        "headstall:agent/tools@1.0.0" => tools,
        "headstall:agent/turn@1.0.0" => turn;
    tool_hooks: "tool-hook-plugin", "export_tool_hooks";
    result_hooks: "result-hook-plugin", "export_result_hooks";
    prompt_hooks: "prompt-hook-plugin", "export_prompt_hooks";
    model_hooks: "model-hook-plugin", "export_model_hooks";
    answer_hooks: "answer-hook-plugin", "export_answer_hooks";
    lifecycle_hooks: "lifecycle-hook-plugin", "export_lifecycle_hooks";
    compaction_hooks: "compaction-hook-plugin", "export_compaction_hooks";
    context_engine: "context-engine-plugin", "export_context_engine";
    tool_provider: "tool-plugin", "export_tool_provider";
    commands: "command-plugin", "export_commands";
    connector: "connector-plugin", "export_connector";
    media: "media-plugin", "export_media";
    doctor: "doctor-plugin", "export_doctor";
    config_schema: "config-schema-plugin", "export_config_schema";
}

/// The contract's worlds for this and the next have `harness` too, which `export!` keeps apart.
pub mod controls {
    wit_bindgen::generate!({
        inline: "
            package headstall:sdk;

            world controls {
                export headstall:agent/controls@1.0.0;
            }
        ",
        path: "wit",
        pub_export_macro: true,
        export_macro_name: "export_controls",
        with: {
            "headstall:agent/turn@1.0.0": crate::wit::turn,
            "headstall:agent/types@1.0.0": crate::wit::types,
            "headstall:agent/controls@1.0.0": generate,
        },
    });
    pub use self::exports::headstall::agent::controls as api;
}

pub mod feedback {
    wit_bindgen::generate!({
        inline: "
            package headstall:sdk;

            world feedback {
                export headstall:agent/feedback@1.0.0;
            }
        ",
        path: "wit",
        pub_export_macro: true,
        export_macro_name: "export_feedback",
        with: {
            "headstall:agent/turn@1.0.0": crate::wit::turn,
            "headstall:agent/types@1.0.0": crate::wit::types,
            "headstall:agent/feedback@1.0.0": generate,
        },
    });
    pub use self::exports::headstall::agent::feedback as api;
}
