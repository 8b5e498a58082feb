//! The labeler's copy of the Nodes that it labels. Of each it holds only a few short fields, so that a large
//! cluster takes little memory.

use crate::cloud::Location;
use nodestrap_core::model::label::ROLES;
use std::{cell::RefCell, collections::BTreeMap};

#[derive(Clone, PartialEq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub basis: Basis,
    /// Makes two copies of a Node unequal whenever the API server has changed it in between.
    pub resource_version: String,
    pub roles: RoleLabels,
}

/// Where a Node's lifecycle is taken from.
#[derive(Clone, PartialEq)]
pub enum Basis {
    Instance(Location),
    /// Its own label, which says whether it is a spot node.
    Label {
        is_spot: bool,
    },
}

impl Node {
    /// Where to ask the cloud about it, if that is to be done.
    pub fn location(&self) -> Option<&Location> {
        if let Basis::Instance(location) = &self.basis { Some(location) } else { None }
    }

    /// Whether the label `role` is "true", and the Node has no other role label.
    pub fn has_only_role(&self, role: Option<&str>) -> bool {
        self.roles == RoleLabels::only(role)
    }
}

/// The state of each role label on a Node, in the order of `ROLES`.
#[derive(Clone, PartialEq)]
pub struct RoleLabels([LabelState; ROLES.len()]);

#[derive(Clone, Copy, PartialEq)]
enum LabelState {
    Absent,
    True,
    OtherValue,
}

impl RoleLabels {
    /// Picks the role labels out of all the labels of a Node.
    pub fn among(labels: &BTreeMap<String, String>) -> Self {
        Self(ROLES.map(|(_, key)| match labels.get(key) {
            None => LabelState::Absent,
            Some(value) if value == "true" => LabelState::True,
            Some(_) => LabelState::OtherValue,
        }))
    }

    fn only(role: Option<&str>) -> Self {
        Self(ROLES.map(|(_, key)| if role == Some(key) { LabelState::True } else { LabelState::Absent }))
    }
}

/// The Nodes by name. The watch writes them while the labelling reads them, both on one thread.
#[derive(Default)]
pub struct Nodes(RefCell<BTreeMap<String, Node>>);

impl Nodes {
    pub fn snapshot(&self) -> Vec<Node> {
        self.0.borrow().values().cloned().collect()
    }

    pub fn replace_all(&self, nodes: BTreeMap<String, Node>) {
        self.0.replace(nodes);
    }

    pub fn insert(&self, node: Node) {
        self.0.borrow_mut().insert(node.name.clone(), node);
    }

    pub fn remove(&self, name: &str) {
        self.0.borrow_mut().remove(name);
    }

    /// Notes a patch of `node` before the watch reports it, so that the next round does not send it again. If the watch
    /// has brought a newer copy of the Node meanwhile, that copy is left as it is.
    pub fn record_role(&self, node: &Node, role: Option<&str>) {
        let mut nodes = self.0.borrow_mut();
        if let Some(known) = nodes.get_mut(&node.name)
            && *known == *node
        {
            known.roles = RoleLabels::only(role);
        }
    }
}
