//! Where a Kubernetes manifest holds images, told from the keys that lead to each value.
//!
//! No kind of object is known by name, so the containers of a custom resource are found like those of a Pod.

use crate::model::yaml_tree::{Kind, Node};
use std::collections::{BTreeSet, HashSet};

/// The index of a document's root node.
const ROOT: usize = 0;

/// What a value is, as far as images go.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Other,
    Containers,
    Container,
    Volumes,
    Volume,
    /// A volume's `image` table, whose `reference` is an image.
    ImageVolume,
    Image,
}

impl Place {
    /// The place of `value`, which stands under `key` in a map at this place.
    fn of_entry(self, key: &str, value: &Node, extra_keys: &[String]) -> Self {
        let may_be_text = matches!(value.kind, Kind::Scalar { .. } | Kind::Alias(_));
        match (self, key) {
            // YAML's merge key puts the entries of its value into this very map.
            (_, "<<") => self,
            (Self::Container, "image") | (Self::ImageVolume, "reference") => Self::Image,
            (Self::Volume, "image") => Self::ImageVolume,
            (_, "containers" | "initContainers" | "ephemeralContainers") => Self::Containers,
            (_, "volumes") => Self::Volumes,
            _ if may_be_text && extra_keys.iter().any(|extra| extra == key) => Self::Image,
            _ => Self::Other,
        }
    }

    /// The place of each item of a list at this place.
    fn of_item(self) -> Self {
        match self {
            Self::Containers => Self::Container,
            Self::Volumes => Self::Volume,
            _ => self,
        }
    }
}

/// The indices of the nodes that stand where an image should, in the order of the text. `extra_keys` are further keys
/// that hold an image wherever they stand.
pub fn image_nodes(nodes: &[Node], extra_keys: &[String]) -> BTreeSet<usize> {
    let mut images = BTreeSet::new();
    // An anchored node is followed at most once for each place, or nested aliases would take exponential time.
    let mut followed = HashSet::new();
    let mut to_visit = vec![(ROOT, Place::Other)];
    while let Some((index, place)) = to_visit.pop() {
        let Some(node) = nodes.get(index) else { break };
        if place == Place::Image {
            images.insert(index);
            continue;
        }
        match &node.kind {
            Kind::Scalar { .. } => {}
            Kind::Alias(target) => {
                // The anchored node is visited where it stands. Visiting it again as `Other` would find nothing more.
                if place == Place::Other {
                    continue;
                }
                let is_first_visit = followed.insert((*target, place));
                if is_first_visit {
                    to_visit.push((*target, place));
                }
            }
            Kind::List(items) => {
                let item_place = place.of_item();
                to_visit.extend(items.iter().map(|&item| (item, item_place)));
            }
            Kind::Map(children) => {
                let (entries, _) = children.as_chunks::<2>();
                for &[key, value] in entries {
                    if let Kind::Scalar { value: key, .. } = &nodes[key].kind {
                        to_visit.push((value, place.of_entry(key, &nodes[value], extra_keys)));
                    }
                }
            }
        }
    }
    images
}
