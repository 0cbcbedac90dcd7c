//! Scores records with a model that Python saved, and no Python.
//!
//! Reads one JSON object a line, and prints each one's probability:
//!
//! ```sh
//! echo '{"age": 41, "income": 52000, "region": "north", "member": true}' |
//!     cargo run -p fastlogit --example score tests/models/v1/formula.json
//! ```

use std::error::Error;
use std::{env, fs, io};

use fastlogit::{Model, Unseen, Value};
use serde_json::{Map, Value as Json};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("usage: score MODEL.json < RECORDS.jsonl")?;
    let scorer = Model::from_json(&fs::read_to_string(path)?)?.scorer(Unseen::Raise)?;
    for line in io::stdin().lines() {
        let fields: Map<String, Json> = serde_json::from_str(&line?)?;
        let record: Vec<_> =
            fields.iter().filter_map(|(name, json)| Some((&**name, value(json)?))).collect();
        println!("{}", scorer.score(&record)?);
    }
    Ok(())
}

fn value(json: &Json) -> Option<Value<'_>> {
    match json {
        Json::Null => Some(Value::Missing),
        Json::Bool(truth) => Some(Value::Logical(*truth)),
        Json::Number(number) => number.as_f64().map(Value::Number),
        Json::String(text) => Some(Value::Text(text)),
        Json::Array(_) | Json::Object(_) => None,
    }
}
