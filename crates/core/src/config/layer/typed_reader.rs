//! Reads a layer's values into the config's types, with an error that says as data what was wrong, and where.
//!
//! serde_json's own errors are only text, in a programmer's words, and they quote the value, which may be a secret.

use super::join;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt;

/// Why a value does not fit its key.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the key is not known")]
    UnknownKey { name: String, known: &'static [&'static str] },
    #[error("add `{0}`")]
    MissingKey(&'static str),
    /// Holds the right type, in the words of someone who writes TOML.
    #[error("expected {0}")]
    WrongType(String),
    #[error("{0}")]
    WrongValue(String),
}

/// A value that does not fit its key.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Misfit {
    /// None for the top table. Any other key is filled in as the error leaves its value.
    pub key: Option<String>,
    pub cause: Cause,
}

impl Misfit {
    /// The same error at this key, unless it is about a value further down and so has a key already.
    fn or_at(self, key: &str) -> Self {
        Self { key: self.key.or_else(|| Some(key.to_owned())), cause: self.cause }
    }
}

impl From<Cause> for Misfit {
    fn from(cause: Cause) -> Self {
        Self { key: None, cause }
    }
}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Cause::WrongValue(why.to_string()).into()
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Cause::WrongType(expected.to_string()).into()
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Cause::UnknownKey { name: name.to_owned(), known }.into()
    }

    fn missing_field(name: &'static str) -> Self {
        Cause::MissingKey(name).into()
    }
}

/// Reads the value of one key. It passes over the keys below it that are in `skipped`.
pub struct Reader<'a> {
    pub key: String,
    pub value: &'a Value,
    pub skipped: &'a BTreeSet<String>,
}

impl<'a> Reader<'a> {
    /// The reader of a value below this one, unless its key is skipped.
    fn below(&self, key: String, value: &'a Value) -> Option<Self> {
        (!self.skipped.contains(&key)).then_some(Self { key, value, skipped: self.skipped })
    }

    /// Reads the value as the type of `seed`, and gives an error this value's key.
    fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Misfit> {
        let key = self.key.clone();
        seed.deserialize(self).map_err(|misfit| misfit.or_at(&key))
    }

    /// Hands the value to `visitor` if it `fits`, and else fails with the `expected` type.
    fn read_if<V: Visitor<'a>>(self, fits: bool, expected: &str, visitor: V) -> Result<V::Value, Misfit> {
        if !fits {
            return Err(Cause::WrongType(expected.to_owned()).into());
        }
        self.deserialize_any(visitor)
    }
}

/// The items of a list that are still to be read.
struct Items<'a>(std::vec::IntoIter<Reader<'a>>);

impl<'a> SeqAccess<'a> for Items<'a> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

/// The entries of a table that are still to be read. serde asks for a name and then for its value.
struct Entries<'a>(std::iter::Peekable<std::vec::IntoIter<(&'a str, Reader<'a>)>>);

impl<'a> MapAccess<'a> for Entries<'a> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        let Some((name, entry)) = self.0.peek() else { return Ok(None) };
        let read = seed.deserialize(StrDeserializer::<Misfit>::new(name));
        read.map(Some).map_err(|misfit| misfit.or_at(&entry.key))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        let (_, entry) = self.0.next().expect("serde asks for a value only after its name");
        entry.read(seed)
    }
}

/// Defines the methods by which serde asks for one type. Each is given as its name, its test and its description.
macro_rules! typed_methods {
    ($($method:ident: $fits:ident, $expected:literal;)*) => {
        $(fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
            let fits = self.value.$fits();
            self.read_if(fits, $expected, visitor)
        })*
    };
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(unsigned), _) => visitor.visit_u64(unsigned),
                (None, Some(negative)) => visitor.visit_i64(negative),
                (None, None) => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => {
                let numbered = items.iter().enumerate();
                let readers = numbered.filter_map(|(index, item)| self.below(format!("{}[{index}]", self.key), item));
                visitor.visit_seq(Items(readers.collect::<Vec<_>>().into_iter()))
            }
            Value::Object(table) => {
                let entries = table
                    .iter()
                    .filter_map(|(name, item)| Some((name.as_str(), self.below(join(&self.key, name), item)?)));
                visitor.visit_map(Entries(entries.collect::<Vec<_>>().into_iter().peekable()))
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.value {
            Value::String(text) => visitor.visit_enum(StrDeserializer::<Misfit>::new(text)),
            _ => Err(Cause::WrongType(format!("one of `{}`, in quotes", choices.join("`, `"))).into()),
        }
    }

    typed_methods! {
        deserialize_bool: is_boolean, "true or false, without quotes";
        deserialize_u32: is_i64, "a whole number, without quotes";
        deserialize_str: is_string, "text; put the value in quotes";
        deserialize_string: is_string, "text; put the value in quotes";
        deserialize_seq: is_array, "a list in [brackets]";
        deserialize_map: is_object, "a table";
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 i128 u8 u16 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
        ignored_any
    }
}
