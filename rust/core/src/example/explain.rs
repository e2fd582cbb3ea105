//! Error messages for a record that does not match the schema.

use super::builder::Problem;
use super::messages::SequenceExample;
use super::schema::{Arity, Field};
use crate::Error;
use crate::error::quoted;

const SAMPLE_ADVICE: &str = "The schema was inferred from a sample that this record contradicts. \
     Pass schema=rapidrec.infer_schema(source, sample_bytes=None), or describe the feature in `overrides`.";

/// The error for a record with a key that is not in a closed schema.
pub(super) fn new_key(fields: &[Field], record: &SequenceExample) -> Error {
    let features = record.context.feature.keys().map(|key| (key, false));
    let lists = record.feature_lists.feature_list.keys().map(|key| (key, true));
    let known: foldhash::HashSet<_> =
        fields.iter().map(|field| (&field.key, field.steps.is_some())).collect();
    let error = Error::schema("the record has a key that the schema lacks.").with_sentence(SAMPLE_ADVICE);
    match features.chain(lists).find(|key| !known.contains(key)) {
        Some((key, _)) => error.in_feature(key),
        None => error,
    }
}

pub(super) fn mismatch(
    field: &Field,
    step: Option<usize>,
    problem: &Problem,
    record: &SequenceExample,
) -> Error {
    let dtype = field.dtype.name();
    let (what, advice) = match (problem, &field.arity) {
        (Problem::Absent, _) if step.is_some() => ("it has no value".to_owned(), ALLOW_MISSING.to_owned()),
        (Problem::Absent, _) => absent(field, record),
        (Problem::Kind(kind), _) => (
            format!("expected {dtype} values, found {}", kind.name()),
            format!("Use the dtype \"{}\".", kind.name()),
        ),
        (Problem::Count(found), Arity::Exactly(wanted)) => (
            format!("expected {wanted} value{}, found {found}", if *wanted == 1 { "" } else { "s" }),
            "Correct the shape, or use VarLen if the length varies.".to_owned(),
        ),
        (Problem::Count(found), Arity::Items(item) | Arity::Padded { item, .. }) => {
            (format!("expected a multiple of {item} values, found {found}"), "Correct the shape.".to_owned())
        }
        (Problem::Inexact(value), _) => {
            (format!("{dtype} cannot hold the value {value}"), "Use a wider dtype.".to_owned())
        }
        (Problem::NotUtf8, _) => {
            ("a value is not valid UTF-8".to_owned(), "Use the dtype \"bytes\".".to_owned())
        }
        (Problem::TooMuchFill, _) => {
            return Error::schema(
                "the record's missing steps would be filled with more than 128 MiB, which is the limit. \
                 Describe the feature as Steps(VarLen(dtype)), in which a missing step takes no memory.",
            )
            .in_feature(&field.key);
        }
        (Problem::Unusual | Problem::Failed(_), _) => {
            ("it could not be decoded".to_owned(), "Please report this.".to_owned())
        }
    };
    let place = step.map(|step| format!("at step {step}, ")).unwrap_or_default();
    let advice = if field.inferred { SAMPLE_ADVICE } else { &advice };
    Error::schema(format!("{place}{what}. {advice}")).in_feature(&field.key)
}

const ALLOW_MISSING: &str = "If it can be missing, give it a default or wrap its spec in Nullable.";

fn absent(field: &Field, record: &SequenceExample) -> (String, String) {
    let (features, lists) = (&record.context.feature, &record.feature_lists.feature_list);
    let (what, advice) =
        match (field.steps.is_some(), features.contains_key(&field.key), lists.contains_key(&field.key)) {
            (false, true, _) => ("the key is there, but has no value", ALLOW_MISSING),
            (false, false, true) => ("it is a feature list", "Wrap its spec in Steps."),
            (true, true, _) => ("it is a plain feature, not a feature list", "Remove Steps from its spec."),
            _ => {
                let keys: Vec<&String> = features.keys().chain(lists.keys()).collect();
                let guess = nearest(&field.key, &keys).map(|key| format!("Did you mean {}? ", quoted(key)));
                return (
                    format!("the record has no such key; it has {}", listing(&keys)),
                    guess.unwrap_or_default() + ALLOW_MISSING,
                );
            }
        };
    (what.to_owned(), advice.to_owned())
}

fn listing(keys: &[&String]) -> String {
    const SHOWN: usize = 20;
    let shown = keys.iter().take(SHOWN).map(|key| quoted(key)).collect::<Vec<_>>().join(", ");
    match keys.len() {
        0 => "none".to_owned(),
        count if count > SHOWN => format!("{shown} and {} more", count - SHOWN),
        _ => shown,
    }
}

fn nearest<'a>(wanted: &str, keys: &[&'a String]) -> Option<&'a String> {
    let wanted = wanted.to_lowercase();
    let comparable = keys.iter().take(10_000).filter(|key| key.len().max(wanted.len()) <= 200);
    let scored =
        comparable.map(|key| (strsim::normalized_damerau_levenshtein(&wanted, &key.to_lowercase()), *key));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, key)| key)
}
