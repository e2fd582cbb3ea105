//! The wanted fields of a protobuf message, as `rapidrec._schema.message_fields` describes them.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rapidrec_core::message::{Decoder, Field, Label, Type};

use crate::errors::unknown;

/// `rapidrec._schema.message_fields.NativeMessage`, which documents each attribute.
#[derive(FromPyObject)]
pub struct MessageArgument {
    name: String,
    fields: Vec<FieldArgument>,
    pub places: Vec<usize>,
}

/// `rapidrec._schema.message_fields.NativeField`.
#[derive(FromPyObject)]
struct FieldArgument {
    path: String,
    number: u32,
    stored_as: String,
    label: String,
    oneof: Option<usize>,
    closed_enum: Option<Vec<i32>>,
    default: PyBackedBytes,
    columns: Vec<usize>,
    fields: Vec<FieldArgument>,
}

impl MessageArgument {
    pub fn decoder(&self) -> PyResult<Decoder> {
        Ok(Decoder::new(self.name.clone(), fields_of(&self.fields)?))
    }
}

fn fields_of(arguments: &[FieldArgument]) -> PyResult<Vec<Field>> {
    let field = |argument: &FieldArgument| {
        let stored_as = match argument.stored_as.as_str() {
            "bool" => Type::Bool,
            "varint32" => Type::Varint32,
            "varint64" => Type::Varint64,
            "sint32" => Type::Sint32,
            "sint64" => Type::Sint64,
            "fixed32" => Type::Fixed32,
            "fixed64" => Type::Fixed64,
            "bytes" => Type::Bytes,
            "text" => Type::Text,
            "message" => Type::Message,
            "group" => Type::Group,
            name => return Err(unknown("type", name)),
        };
        let label = match argument.label.as_str() {
            "implicit" => Label::Implicit,
            "optional" => Label::Optional,
            "repeated" => Label::Repeated,
            "map" => Label::Map,
            name => return Err(unknown("label", name)),
        };
        Ok(Field {
            path: argument.path.clone(),
            number: argument.number,
            stored_as,
            label,
            oneof: argument.oneof,
            closed_enum: argument.closed_enum.clone(),
            default: argument.default.to_vec(),
            columns: argument.columns.clone(),
            fields: fields_of(&argument.fields)?,
        })
    };
    arguments.iter().map(field).collect()
}
