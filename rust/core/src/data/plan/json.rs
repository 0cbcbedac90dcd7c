//! Reading JSON that may nest as deeply as a formula does.

use serde::de::DeserializeOwned;
use serde::de::Error as _;

/// Each call in an expression takes three levels. This many are safe on a small stack.
const DEEPEST: usize = 700;

pub fn from_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    if depth(text) > DEEPEST {
        return Err(serde_json::Error::custom(format!("it nests more than {DEEPEST} deep")));
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let value = T::deserialize(&mut reader)?;
    reader.end().map(|()| value)
}

fn depth(text: &str) -> usize {
    let (mut deepest, mut open, mut quoted) = (0, 0usize, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => drop(bytes.next()),
            b'[' | b'{' if !quoted => (open, deepest) = (open + 1, deepest.max(open + 1)),
            b']' | b'}' if !quoted => open = open.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}
