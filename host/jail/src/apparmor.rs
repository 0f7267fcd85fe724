//! Ubuntu 24.04 and later let a program use user namespaces only if its AppArmor profile says so.

use std::path::Path;

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE: &str = "/etc/apparmor.d/headstall-bwrap";

/// What bubblewrap says when it is denied a namespace, or the capabilities in one.
const DENIAL_MESSAGES: [&str; 3] =
    ["Permission denied", "Operation not permitted", "No permissions"];

/// The cause and the fix, if AppArmor is why `bwrap` failed with `complaint`.
pub fn diagnose(bwrap: &Path, complaint: &str) -> Option<String> {
    let is_restricted = std::fs::read_to_string(RESTRICTION).is_ok_and(|value| value.trim() == "1");
    // A profile is attached by the program's real path.
    let program = bwrap.canonicalize().ok()?;
    (is_restricted && DENIAL_MESSAGES.iter().any(|symptom| complaint.contains(symptom))).then(
        || {
            let program = program.to_string_lossy().replace('\'', r"'\''");
            format!(
                "AppArmor denies it user namespaces, as Ubuntu does since 24.04; to allow them to \
             bubblewrap, run: echo 'abi <abi/4.0>, profile headstall-bwrap \"{program}\" \
             flags=(unconfined) {{ userns, }}' | sudo tee {PROFILE} && sudo apparmor_parser -r \
             {PROFILE}"
            )
        },
    )
}
