//! Tells what untrusted JSON would cost to parse, without parsing it. As a `serde_json::Value`,
//! `[{"a":0},…]` takes sixty times its own size.

/// The most values in a tool's arguments, or in one event from a provider. No model writes half as
/// many tokens in one reply.
pub const MAX_VALUES: usize = 250_000;

/// What a value or a key takes, with the spare room of its array or object.
const VALUE_BYTES: usize = 160;

/// How many values and keys `json` has, or a few more. For text that is not JSON, a parser builds
/// no more than this before it fails.
pub fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => drop(bytes.next()),
            (b',' | b':' | b'[' | b'{', false) => count += 1,
            _ => {}
        }
    }
    count
}

/// About how many bytes `json` takes once it is parsed.
pub fn parsed_size(json: &[u8]) -> usize {
    json.len() + VALUE_BYTES * count_values(json)
}

pub fn has_too_many_values(json: &str) -> bool {
    json.len() > MAX_VALUES && count_values(json.as_bytes()) > MAX_VALUES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_counts_only_outside_strings() {
        assert_eq!(count_values(br#"{"a":[1,2],"b":null}"#), 7);
        assert_eq!(count_values(br#"["a,:[{\",","\\",0]"#), 4);
    }
}
