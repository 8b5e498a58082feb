//! Cuts a list from the API server into its items while it arrives, so that no more than one is ever in memory.

use crate::model::limits;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// An item is an object in the list's only array, which is itself in the outermost object.
const DEPTH_OF_ARRAY: usize = 2;

/// Reads one page of a list, in pieces of any size.
#[derive(Default)]
pub struct ListReader {
    /// The page without its items.
    frame: Vec<u8>,
    /// As much of the current item as has come.
    item: Vec<u8>,
    /// How many objects and arrays are open.
    depth: usize,
    is_in_array: bool,
    is_in_string: bool,
    /// Whether the last byte was the backslash that starts an escape.
    is_in_escape: bool,
}

/// What a page says about the list.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
    /// The token for the next page, or empty on the last one.
    #[serde(rename = "continue")]
    pub next_page: String,
}

#[derive(Deserialize)]
struct Frame {
    #[serde(default)]
    metadata: ListMetadata,
    /// Required, even if it is null, so that no other object passes for an empty list.
    #[serde(rename = "items")]
    _items: serde_json::Value,
}

impl ListReader {
    /// Takes the next piece, and calls `on_item` with the JSON of each item that ends in it.
    pub fn feed(&mut self, piece: &[u8], mut on_item: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for &byte in piece {
            let was_in_array = self.is_in_array;
            let was_in_item = self.is_in_item();
            self.follow_syntax(byte);
            let is_in_item = self.is_in_item();
            if was_in_item || is_in_item {
                self.item.push(byte);
            } else if !(was_in_array && self.is_in_array) {
                self.frame.push(byte);
            }
            if was_in_item && !is_in_item {
                on_item(&self.item)?;
                self.item.clear();
            }
        }
        let held = self.item.len().max(self.frame.len());
        ensure!(held <= limits::API_REPLY.bytes, "an item of the list is {}", limits::API_REPLY.message());
        Ok(())
    }

    /// Ends the page. One that was cut short is an error.
    pub fn finish(self) -> Result<ListMetadata> {
        let frame: Frame = serde_json::from_slice(&self.frame).context("it is not a whole list")?;
        Ok(frame.metadata)
    }

    fn is_in_item(&self) -> bool {
        self.is_in_array && self.depth > DEPTH_OF_ARRAY
    }

    fn follow_syntax(&mut self, byte: u8) {
        if self.is_in_string {
            self.is_in_string = self.is_in_escape || byte != b'"';
            self.is_in_escape = !self.is_in_escape && byte == b'\\';
            return;
        }
        match byte {
            b'"' => self.is_in_string = true,
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == DEPTH_OF_ARRAY {
                    self.is_in_array = byte == b'[';
                }
            }
            b'}' | b']' => {
                if self.depth == DEPTH_OF_ARRAY {
                    self.is_in_array = false;
                }
                self.depth = self.depth.saturating_sub(1);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use serde_json::{Value, json};

    fn read(text: &[u8], piece_size: usize) -> Result<(Vec<Value>, ListMetadata)> {
        let mut reader = ListReader::default();
        let mut items = Vec::new();
        for piece in text.chunks(piece_size) {
            reader.feed(piece, |item| {
                items.push(serde_json::from_slice(item)?);
                Ok(())
            })?;
        }
        Ok((items, reader.finish()?))
    }

    #[test]
    fn a_list_may_be_null_but_another_object_is_no_list() {
        assert!(read(br#"{"items": null}"#, 1).unwrap().0.is_empty());
        assert!(read(br#"{"kind": "Status"}"#, 1).is_err());
        assert!(read(b"<html>[{}]</html>", 1).is_err());
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn any_pieces_give_the_items_and_a_cut_page_is_an_error(
            names in vec(r#"[\[\]{}"\\,aé]{0,6}"#, 0..5),
            piece_size in 1..40usize,
            missing in 1..40usize,
        ) {
            let items: Vec<Value> = names.iter().map(|name| json!({"name": name, "items": [[name], {}]})).collect();
            let next_page = names.concat();
            let page = json!({"metadata": {"resourceVersion": "7", "continue": next_page}, "items": items});
            let text = format!("{page:#}").into_bytes();
            let metadata = ListMetadata { resource_version: "7".into(), next_page };
            assert_eq!(read(&text, piece_size).unwrap(), (items, metadata));
            assert!(read(&text[..text.len() - missing], piece_size).is_err());
        }
    }
}
