//! Rules for a dataset's fields: types, conversions, hashing and dropping. They shape tables, and never silver.

mod hash;
mod reshape;
mod rule;
mod time;

pub use hash::HashKey;
pub(super) use reshape::Reshaper;
pub use rule::{InputForm, Rule};

use super::definition::names_in;
use super::member_map::MemberMap;
use super::naming;
use crate::error::SetupError;
use crate::path::{Path, Step};
use crate::types::ColumnType;

/// The rules for the fields of a dataset's records, by path. A [`Layout`](crate::Layout) applies them to its tables.
///
/// ```
/// use silversmith_engine::types::ColumnType;
/// use silversmith_engine::{FieldRules, InMemory, Job, Layout, Rule};
///
/// let date = Rule { from: Some("%d/%m/%Y".parse()?), column_type: Some(ColumnType::Date), ..Rule::default() };
/// let mut fields = FieldRules::default();
/// fields.add("$.born".parse()?, date)?;
/// let layout = Layout { fields: fields.into(), filter: Some("$.id > 1".parse()?), ..Layout::default() };
/// let tables = layout.tables("people")?;
///
/// let input = r#"[{"id": 1}, {"id": 2, "born": "03/04/1990"}]"#;
/// let accepted = Job::new().tables(&tables).run(input.as_bytes(), &InMemory)?.into_result()?;
/// assert_eq!(accepted.tables[0], b"id,born\n2,1990-04-03\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct FieldRules {
    rules: Vec<(Path, Rule)>,
    root: FieldNode,
}

/// The paths, merged into a tree.
#[derive(Debug, Default)]
struct FieldNode {
    /// By its place in `rules`.
    rule: Option<usize>,
    members: MemberMap<FieldNode>,
    /// Under indexes and filters, and then under wildcards.
    others: Vec<(Step, FieldNode)>,
    /// A rule further down that hides a value.
    hiding_rule: Option<usize>,
}

impl FieldRules {
    /// Adds the rule for the values at `path`. An error does not name the field.
    pub fn add(&mut self, path: Path, rule: Rule) -> Result<(), SetupError> {
        rule.check().map_err(SetupError::Table)?;
        let refuse = |cause: &str| Err(SetupError::Table(cause.to_owned()));
        if path.steps().contains(&Step::Key) {
            return refuse("has ~, but a field is a value; give the setting to a column instead");
        } else if rule.drop && path.steps().is_empty() {
            return refuse("is the whole record, which cannot be dropped; `where` chooses records");
        }
        let (index, mut node) = (self.rules.len(), &mut self.root);
        for step in path.steps() {
            node.hiding_rule = node.hiding_rule.or(rule.hides().then_some(index));
            node = node.child(step);
        }
        if node.rule.is_some() {
            return refuse("is given twice");
        }
        node.rule = Some(index);
        self.rules.push((path, rule));
        Ok(())
    }

    /// Whether there is no rule.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|(_, rule)| rule)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.rules.iter().map(|(path, _)| path)
    }

    /// The rule that applies to every value at `steps`.
    pub(super) fn rule_at(&self, steps: &[Step]) -> Option<&Rule> {
        let covers = |(own, step): (&Step, &Step)| match (own, step) {
            (Step::Each, Step::Index(_) | Step::Filter(_)) | (Step::Members, Step::Name(_)) => true,
            _ => own == step,
        };
        let mut matching: Vec<_> = self.rules.iter().filter(|(path, _)| path.steps().len() == steps.len()).collect();
        matching.retain(|(path, _)| path.steps().iter().zip(steps).all(covers));
        matching.sort_by_key(|(path, _)| path.steps().iter().map(Step::is_wildcard).collect::<Vec<_>>());
        prevailing(matching.into_iter(), |(_, rule)| rule).map(|(_, rule)| rule)
    }

    /// The type of the automatic column with this name.
    pub(super) fn type_of_automatic(&self, name: &str, separator: &str) -> Option<ColumnType> {
        let is_named = |steps: &[Step]| {
            let names = names_in(steps);
            names.len() == steps.len() && naming::joined(&names, separator) == name
        };
        let exact = self.rules.iter().find(|(path, _)| is_named(path.steps())).map(|(path, _)| path.steps().to_vec());
        let split = || name.split(separator).map(|key| Step::Name(key.to_owned())).collect();
        self.rules.first()?;
        self.rule_at(&exact.unwrap_or_else(split))?.column_type()
    }

    /// For fingerprints.
    pub(super) fn definition(&self) -> Vec<String> {
        self.rules.iter().map(|(path, rule)| format!("field {path} {:?}", rule.definition())).collect()
    }
}

/// Of the rules that reach one value, most specific first: one that drops it, else one that hashes it, else the first.
fn prevailing<'r, T>(candidates: impl Iterator<Item = T>, rule_of: impl Fn(&T) -> &'r Rule) -> Option<T> {
    candidates.min_by_key(|candidate| (!rule_of(candidate).drop, !rule_of(candidate).hides()))
}

impl FieldNode {
    fn child(&mut self, step: &Step) -> &mut Self {
        if let Step::Name(name) = step {
            return self.members.entry(name);
        }
        let at = self.others.iter().position(|(known, _)| known == step).unwrap_or_else(|| {
            let at = self.others.partition_point(|(known, _)| !known.is_wildcard());
            self.others.insert(at, (step.clone(), Self::default()));
            at
        });
        &mut self.others[at].1
    }

    fn goes_on(&self) -> bool {
        !(self.members.is_empty() && self.others.is_empty())
    }
}
