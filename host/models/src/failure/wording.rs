//! What providers' errors mean, by their codes and their messages.
//!
//! A session can still recover from an error that is missing here: see `models::repair`.

use std::sync::LazyLock;
use std::time::Duration;

use headstall_types::ErrorCode::{
    self, AuthFailed, ContextOverflow, ModelNotFound, ProviderRejected, ProviderUnavailable,
    QuotaExhausted, RateLimited, Refused,
};
use regex::{Regex, RegexSet};

/// An error's `code`, `type` or `status`.
const NAMES: [(ErrorCode, &str); 8] = [
    (
        ContextOverflow,
        "context_length_exceeded exceed_context_size_error model_context_window_exceeded \
         request_too_large string_above_max_length",
    ),
    (
        QuotaExhausted,
        "billing_error billing_hard_limit_reached billing_not_active exceeded_current_quota_error \
         insufficient_quota usage_limit_reached usage_not_included",
    ),
    (
        RateLimited,
        "rate_limit_error rate_limit_exceeded rate_limit_reached_error RESOURCE_EXHAUSTED",
    ),
    (
        AuthFailed,
        "authentication_error invalid_api_key invalid_authentication_error permission_error \
         token_expired PERMISSION_DENIED UNAUTHENTICATED",
    ),
    (
        ModelNotFound,
        "DeploymentNotFound invalid_model model_decommissioned model_not_found not_found_error",
    ),
    (Refused, "content_filter content_policy_violation cyber_policy invalid_prompt"),
    (ProviderRejected, "invalid_image"),
    // The model wrote a call that Groq could not parse, and may do better next time.
    (ProviderUnavailable, "output_parse_failed tool_use_failed"),
];

/// Patterns for an error's message. The first that matches decides. Case is ignored.
const PHRASES: [(ErrorCode, &str); 7] = [
    // This one request exceeds the account's tokens per minute, so waiting would not help.
    (ContextOverflow, "^request too large for "),
    (RateLimited, "rate.?limit|too many requests|throttl"),
    (
        ContextOverflow,
        "(prompt|input|request|conversation|messages?) (is |are )?too (long|large)\
         |(exceed|longer than|greater than|larger than|too large for|too long for).{0,60}\
          context.?(length|window|size|limit)\
         |context.?(length|window|size|limit).{0,30}exceed\
         |maximum (context|prompt) length\
         |(input|prompt) (token count|tokens|length).{0,40}exceed\
         |prompt exceeds|exceeded model token limit|range of input length\
         |reduce the length of the messages|configured context size",
    ),
    (
        QuotaExhausted,
        "credit balance is too low|insufficient (balance|credits?|funds)|available credits\
         |(reached|exceeded) .{0,40}(spending|usage) limit|(key|spending|usage) limit (reached|exceeded)",
    ),
    (AuthFailed, "api.?key (is )?(not valid|invalid|expired)|(incorrect|invalid) (x-)?api.?key"),
    (
        Refused,
        "content (management )?policy|usage polic|content exists risk|considered high risk\
         |was flagged|content filter|prohibited.content",
    ),
    (ModelNotFound, "not a valid model|invalid model|model not exist"),
];

static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(PHRASES.map(|(_, pattern)| format!("(?i){pattern}"))).expect("a test compiles it")
});

static WAIT: LazyLock<Regex> = LazyLock::new(|| {
    let span = r"(?:[0-9]+(?:\.[0-9]+)? ?(?:milliseconds?|seconds?|minutes?|hours?|secs?|mins?|ms|[smh]) ?)+";
    Regex::new(&format!("(?i)(?:try again|retry|wait) (?:in |after |for )?({span})"))
        .expect("a test compiles it")
});

pub fn of_name(name: &str) -> Option<ErrorCode> {
    let row = NAMES.iter().find(|(_, names)| names.split(' ').any(|known| known == name));
    row.map(|(code, _)| code.clone())
}

pub fn of_message(message: &str) -> Option<ErrorCode> {
    PATTERNS.matches(message).iter().next().map(|row| PHRASES[row].0.clone())
}

/// Parses the wait from text such as "try again in 1m17.5s" or "retry after 20 seconds".
pub fn wait_in(message: &str) -> Option<Duration> {
    duration(&WAIT.captures(message)?[1])
}

/// Parses text such as `17s`.
pub fn duration(text: &str) -> Option<Duration> {
    text.trim().to_lowercase().parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_as_each_provider_words_it() {
        for (message, millis) in [
            ("Rate limit reached. Please try again in 17s. Visit", Some(17_000)),
            ("Please try again in 1m2.5s.", Some(62_500)),
            ("try again in 250ms", Some(250)),
            ("Please retry after 20 seconds.", Some(20_000)),
            ("Please retry in 3.25s", Some(3_250)),
            ("try again in 99999999999999999999999h", None),
            ("try again later", None),
        ] {
            assert_eq!(wait_in(message), millis.map(Duration::from_millis), "{message}");
        }
    }

    #[test]
    fn a_limit_on_rate_is_not_taken_for_an_overflow() {
        let message = "Rate limit reached: input tokens per minute exceed your limit";
        assert_eq!(of_message(message), Some(RateLimited));
        assert_eq!(of_message("no such field"), None);
    }
}
