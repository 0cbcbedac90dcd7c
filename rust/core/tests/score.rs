//! A model that Python saved scores in Rust alone.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringArray};
use fastlogit::internals::data::plan::{Plan, from_json};
use fastlogit::internals::score::Estimates;
use fastlogit::table::{Column, Table};
use fastlogit::{Error, Link, Model, Scorer, Unseen, Value};

const SEPARATED: &str = include_str!("../../../tests/models/v1/separated.json");

#[test]
fn a_record_scores_as_its_coefficients_say() {
    let model = Model::from_json(SEPARATED).unwrap();
    let &[intercept, age, north, _] = model.coefficients() else { panic!("four coefficients") };
    let scorer = model.scorer(Unseen::Raise).unwrap();
    let score = scorer.score(&[("region", "north".into()), ("age", 41.0.into())]).unwrap();
    assert!((score - 1.0 / (1.0 + (-intercept - 41.0 * age - north).exp())).abs() < 1e-15);
    assert!(scorer.score(&[("region", Value::Missing), ("age", 41.0.into())]).unwrap().is_nan());
    assert!(matches!(scorer.score(&[("age", 41.0.into())]), Err(Error::Data(_))));
}

#[test]
fn arrow_columns_score_as_their_records_do() {
    let scorer = Model::from_json(SEPARATED).unwrap().scorer(Unseen::Raise).unwrap();
    let (ages, regions) = ([30.0, 60.0], ["south", "north"]);
    let column =
        |array: ArrayRef| Column::from_arrow(&array.data_type().clone(), &[array]).unwrap();
    let age = column(Arc::new(Float64Array::from(ages.to_vec())));
    let region = column(Arc::new(StringArray::from(regions.to_vec())));
    let scores = scorer.score_table(Table::new(&[("region", &region), ("age", &age)])).unwrap();
    for row in 0..2 {
        let record = [("age", ages[row].into()), ("region", regions[row].into())];
        assert_eq!(scorer.score(&record), Ok(scores[row]));
    }
}

#[test]
fn a_deep_expression_is_scored_or_refused_on_an_ordinary_threads_stack() {
    let plan = |depth| {
        let (open, close) = (r#"{"call": ["abs", ["#.repeat(depth), "]]}".repeat(depth));
        from_json::<Plan>(&format!(
            r#"{{"inputs": [], "intercept": false, "offset": null,
                "variables": [{{"kind": "number", "name": "v", "expr": {open}{{"value": 0}}{close}}}],
                "terms": [{{"name": "v", "parts": [{{"variable": 0}}], "columns": ["v"]}}]}}"#
        ))
    };
    let estimates = Estimates { coefficients: &[1.0], ..Estimates::default() };
    let scorer = Scorer::new(&plan(230).unwrap(), estimates, Link::Logit, Unseen::Raise).unwrap();
    assert_eq!(scorer.score(&[]), Ok(0.5));
    assert!(plan(100_000).unwrap_err().to_string().contains("nests"));
}
