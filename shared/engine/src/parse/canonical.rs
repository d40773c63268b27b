//! One spelling for equal values, whatever their quotes, escapes and key order.

use super::tape::{Kind, Value};
use crate::types::Number;

#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    /// `1.50` and `1.5` differ: keeping only one would lose a digit.
    AsWritten,
    /// They are equal, as JSON Schema has it.
    ByValue,
}

impl Value<'_> {
    /// Bytes that are equal exactly when the values are.
    pub(crate) fn canonical(self, numbers: Numbers) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_canonical(numbers, &mut out);
        out
    }

    fn write_canonical(self, numbers: Numbers, out: &mut Vec<u8>) {
        out.push(self.kind() as u8);
        match self.kind() {
            Kind::Null => {}
            Kind::Bool => out.push(u8::from(self.as_bool() == Some(true))),
            Kind::Number if numbers == Numbers::ByValue => write_text(&normalised(self.as_written()), out),
            Kind::Number => write_text(self.as_written(), out),
            Kind::String => write_text(&self.as_str().unwrap_or_default(), out),
            Kind::Array => {
                out.extend(self.len().to_le_bytes());
                self.elements().for_each(|element| element.write_canonical(numbers, out));
            }
            Kind::Object => {
                let mut members: Vec<_> = self.members().collect();
                members.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
                out.extend(members.len().to_le_bytes());
                for (key, member) in members {
                    write_text(&key, out);
                    member.write_canonical(numbers, out);
                }
            }
        }
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(text.as_bytes());
    // No UTF-8 text holds this byte.
    out.push(0xff);
}

/// Equal numbers get one spelling. One whose exponent is beyond all use stays as it is.
fn normalised(number: &str) -> String {
    Number::parse(number).map_or_else(|_| number.to_owned(), |number| number.canonical())
}
