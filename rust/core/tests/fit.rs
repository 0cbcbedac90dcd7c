//! The crate's public face fits a matrix, and saves what Python opens.

use fastlogit::{Error, Glm, Model, Unseen};
use ndarray::array;

#[test]
fn a_two_by_two_table_gives_its_log_odds_ratio_and_woolfs_error() {
    let (x, y) = (array![[0.0], [0.0], [1.0], [1.0]], [1.0, 0.0, 1.0, 0.0]);
    let fit = Glm::new().weights(&[10.0, 30.0, 25.0, 15.0]).fit(x.view(), &y).unwrap();
    let woolf = (1.0 / 10.0 + 1.0 / 30.0 + 1.0 / 25.0 + 1.0 / 15.0f64).sqrt();
    assert!((fit.coefficients()[1] - 5f64.ln()).abs() < 1e-6);
    assert!((fit.standard_errors()[1] / woolf - 1.0).abs() < 1e-3);
}

#[test]
fn a_repeated_column_is_aliased() {
    let x = array![[0.0, 0.0], [1.0, 2.0], [2.0, 4.0], [3.0, 6.0]];
    let fit = Glm::new().fit(x.view(), &[0.0, 1.0, 0.0, 1.0]).unwrap();
    assert!(fit.coefficients()[1].is_finite() && fit.coefficients()[2].is_nan());
}

#[test]
fn bad_data_gets_an_error_with_no_python_in_it() {
    let x = array![[0.0], [1.0], [2.0], [3.0]];
    let fit = |y: &[f64]| Glm::new().fit(x.view(), y).unwrap_err();
    assert!(matches!(fit(&[0.0, 0.0, 1.0, 1.0]), Error::Separation { .. }));
    for error in [fit(&[0.0, 1.0]), fit(&[0.0, 1.0, 2.0, 0.0])] {
        assert!(matches!(&error, Error::Data(message) if !message.contains('=')), "{error}");
    }
}

/// `examples/fit.rs` wrote the kept file, which Python's tests open.
#[test]
fn the_saved_file_is_of_the_kind_that_python_opens() {
    let kept = include_str!("../../../tests/models/from_rust.json");
    let x = array![[1.0, 0.0], [2.0, 0.0], [3.0, 0.0], [1.0, 1.0], [2.0, 1.0], [3.0, 1.0]];
    let y = [0.1, 0.35, 0.6, 0.25, 0.5, 0.85];
    let fit = Glm::new().trials(&[20.0; 6]).names(&["dose", "food"]).fit(x.view(), &y).unwrap();
    let [now, then] = [&fit.to_json(), kept].map(|text| {
        let json: serde_json::Map<_, _> = serde_json::from_str(text).unwrap();
        let scorer = Model::from_json(text).unwrap().scorer(Unseen::Raise).unwrap();
        let score = scorer.score(&[("dose", 2.0.into()), ("food", 1.0.into())]).unwrap();
        (Vec::from_iter(json.keys().cloned()), score)
    });
    assert_eq!(now.0, then.0);
    assert!((now.1 - then.1).abs() < 1e-9);
}
