//! Detects a command that tried the jail's loopback to reach a server on the machine's loopback.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

/// How Node, most other programs and curl report a refused connection.
const REFUSALS: [&str; 3] = ["ECONNREFUSED", "onnection refused", "Failed to connect to"];
/// The state of a socket that listens, in the kernel's tables.
const LISTENING: &str = "0A";

/// The port is not always on the line of the refusal, as with pip.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:127\.0\.0\.1|localhost|::1\]?)(?::|/| port |', port=)([0-9]{1,5})")
        .expect("the pattern is valid")
});

/// The port that `output` reports as refused, if a server outside the jail listens on it.
pub fn missed_port(output: &str) -> Option<u16> {
    if !REFUSALS.iter().any(|words| output.contains(words)) {
        return None;
    }
    let served = ports_served();
    let mut named = ADDRESS.captures_iter(output).filter_map(|found| found[1].parse().ok());
    named.find(|port| served.contains(port))
}

/// The ports that have a listener, from the kernel's tables. Connecting to find out would act on
/// the command's behalf.
fn ports_served() -> BTreeSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(std::fs::read_to_string);
    let port_of = |row: &str| match Vec::from_iter(row.split_whitespace())[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok(),
        _ => None,
    };
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(port_of).collect()
}
