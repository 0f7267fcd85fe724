//! Randomness, which `std` does not have on `wasm32-unknown-unknown`.

pub use crate::host::random::next_u64;
