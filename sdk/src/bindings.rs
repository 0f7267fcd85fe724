//! Generated code. It is public only because `export!` expands in the plugin's crate.
//!
//! Each kind of plugin has a world of its own, so that a plugin exports only the kinds it names.

#![allow(missing_docs, reason = "generated")]

wit_bindgen::generate!({
    inline: "
        package headstall:sdk;
        world imports {
            import headstall:agent/clock@1.0.0;
            import headstall:agent/compatibility@1.0.0;
            import headstall:agent/config@1.0.0;
            import headstall:agent/log@1.0.0;
            import headstall:agent/model@1.0.0;
            import headstall:agent/tools@1.0.0;
            import headstall:agent/turn@1.0.0;
        }
    ",
    path: "wit",
    generate_all,
    generate_unused_types: true,
    additional_derives: [PartialEq],
});

pub mod harness {
    wit_bindgen::generate!({
        world: "harness-plugin",
        pub_export_macro: true,
        export_macro_name: "export_harness",
        additional_derives: [PartialEq],
        with: {
            "headstall:agent/clock@1.0.0": crate::wit::clock,
            "headstall:agent/compatibility@1.0.0": crate::wit::compatibility,
            "headstall:agent/config@1.0.0": crate::wit::config,
            "headstall:agent/log@1.0.0": crate::wit::log,
            "headstall:agent/model@1.0.0": crate::wit::model,
            "headstall:agent/tools@1.0.0": crate::wit::tools,
            "headstall:agent/turn@1.0.0": crate::wit::turn,
            "headstall:agent/types@1.0.0": crate::wit::types,
        },
    });
}

pub mod tool_hooks {
    wit_bindgen::generate!({
        world: "tool-hook-plugin",
        pub_export_macro: true,
        export_macro_name: "export_tool_hooks",
        additional_derives: [PartialEq],
        with: {
            "headstall:agent/config@1.0.0": crate::wit::config,
            "headstall:agent/log@1.0.0": crate::wit::log,
            "headstall:agent/types@1.0.0": crate::wit::types,
        },
    });
}

pub mod compaction_hooks {
    wit_bindgen::generate!({
        world: "compaction-hook-plugin",
        pub_export_macro: true,
        export_macro_name: "export_compaction_hooks",
        with: {
            "headstall:agent/config@1.0.0": crate::wit::config,
            "headstall:agent/log@1.0.0": crate::wit::log,
            "headstall:agent/types@1.0.0": crate::wit::types,
        },
    });
}

pub mod doctor {
    wit_bindgen::generate!({
        world: "doctor-plugin",
        pub_export_macro: true,
        export_macro_name: "export_doctor",
        additional_derives: [PartialEq],
        with: {
            "headstall:agent/config@1.0.0": crate::wit::config,
            "headstall:agent/log@1.0.0": crate::wit::log,
            "headstall:agent/types@1.0.0": crate::wit::types,
        },
    });
}

pub use compaction_hooks::export_compaction_hooks;
pub use doctor::export_doctor;
pub use harness::export_harness;
pub use tool_hooks::export_tool_hooks;
