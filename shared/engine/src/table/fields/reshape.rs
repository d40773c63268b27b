//! Copies a value onto a new tape with rules applied, and remembers where each part of the copy came from.

use super::rule::{compact, misfit};
use super::{FieldNode, FieldRules, InputForm, Rule, prevailing};
use crate::conversions::{Conversion, Conversions};
use crate::parse::{Document, Kind, TapeBuilder, Value};
use crate::path::Step;
use crate::table::fault::{RowFault, RowResult};
use crate::table::tree::pick;

#[derive(Default)]
pub struct Reshaper {
    builder: TapeBuilder,
    /// From each of these indexes on the new tape up to the next, where its values came from.
    origins: Vec<(u32, Origin)>,
    /// For each of the dataset's rules, whether its path has led to a value.
    pub has_reached: Vec<bool>,
}

/// Maps indexes on another tape to the uploaded record's tape.
#[derive(Clone, Copy)]
struct Origin {
    shift: i64,
    least: u32,
    most: u32,
}

impl Origin {
    const SAME: Self = Self { shift: 0, least: 0, most: u32::MAX };

    fn of(self, index: u32) -> u32 {
        (i64::from(index) + self.shift).clamp(self.least.into(), self.most.into()) as u32
    }

    /// For a tape on which the value at `index` of this one's lies at `new_index`.
    fn moved(self, index: u32, new_index: u32) -> Self {
        Self { shift: self.shift + i64::from(index) - i64::from(new_index), least: self.of(index), ..self }
    }

    /// For a tape that was parsed from the string at `index`.
    fn inside(self, index: u32) -> Self {
        Self { shift: 0, least: self.of(index), most: self.of(index) }
    }
}

impl Reshaper {
    pub fn apply_fields(&mut self, fields: &FieldRules, record: Value<'_>, counts: &mut Conversions) -> RowResult {
        self.clear();
        self.has_reached.resize(fields.rules.len(), false);
        let item = Item { member: None, value: record, origin: Origin::SAME };
        Walk { out: self, fields, record, counts }.add(item, &[&fields.root])?;
        self.builder.finish();
        Ok(())
    }

    /// For a column's own rule. An error follows "the column X ".
    pub fn apply_rule(&mut self, rule: &Rule, value: Value<'_>, counts: &mut Conversions) -> Result<(), String> {
        self.clear();
        let (fields, item) = (&FieldRules::default(), Item { member: None, value, origin: Origin::SAME });
        let mut walk = Walk { out: self, fields, record: value, counts };
        walk.add_by_rule(item, (rule, None), &[]).map_err(|fault| fault.message)?;
        self.builder.finish();
        Ok(())
    }

    pub fn result(&self) -> Value<'_> {
        self.builder.root()
    }

    /// The index on the uploaded record's tape of the value at `index` in the result.
    pub fn origin_of(&self, index: u32) -> u32 {
        self.origins[self.origins.partition_point(|(first, _)| *first <= index) - 1].1.of(index)
    }

    fn clear(&mut self) {
        self.builder.clear();
        self.origins.clear();
    }

    /// The builder, for adding what `item` becomes.
    fn adding(&mut self, item: Item<'_>) -> &mut TapeBuilder {
        let index = self.builder.next_index();
        self.origins.push((index, item.origin.moved(item.value.index(), index)));
        &mut self.builder
    }
}

/// A value on its way to the new tape.
#[derive(Clone, Copy)]
struct Item<'a> {
    /// The member whose key it takes.
    member: Option<Value<'a>>,
    value: Value<'a>,
    origin: Origin,
}

/// A rule, and its place among the dataset's if it is a field's.
type Applied<'a> = (&'a Rule, Option<usize>);

struct Walk<'a> {
    out: &'a mut Reshaper,
    fields: &'a FieldRules,
    record: Value<'a>,
    counts: &'a mut Conversions,
}

impl<'a> Walk<'a> {
    /// Adds the item, which the paths of `nodes` have reached. Returns false if it was dropped instead.
    fn add(&mut self, item: Item<'_>, nodes: &[&'a FieldNode]) -> RowResult<bool> {
        nodes.iter().filter_map(|node| node.rule).for_each(|rule| self.out.has_reached[rule] = true);
        let rules = nodes.iter().filter_map(|node| Some((&self.fields.rules[node.rule?].1, node.rule)));
        match prevailing(rules, |(rule, _)| *rule) {
            Some((rule, _)) if rule.drop => {
                self.counts.count(Conversion::Dropped);
                // In an array, a null keeps the later elements in their places.
                if item.member.is_some() {
                    return Ok(false);
                }
                self.out.adding(item).scalar(None, Kind::Null, "");
            }
            Some(applied) => self.add_by_rule(item, applied, nodes)?,
            None => self.add_unchanged(item, nodes)?,
        }
        Ok(true)
    }

    fn add_by_rule(&mut self, item: Item<'_>, applied @ (rule, _): Applied, nodes: &[&'a FieldNode]) -> RowResult {
        let value = item.value;
        if rule.is_listed_as_null(value) {
            self.counts.count(Conversion::NullIf);
            self.out.adding(item).scalar(item.member, Kind::Null, "");
            return Ok(());
        }
        let (json, conversion, origin) = match (&rule.from, value.kind()) {
            (Some(InputForm::Json), Kind::String) => {
                let json = value.as_str().unwrap_or_default().into_owned();
                (json, Conversion::FromJson, item.origin.inside(value.index()))
            }
            (Some(InputForm::OneOrMany), kind) if !matches!(kind, Kind::Array | Kind::Null) => {
                (format!("[{}]", compact(value)), Conversion::OneOrMany, item.origin.moved(value.index(), 1))
            }
            _ => return self.add_converted(item, applied, nodes),
        };
        let document = Document::parse(json.into_bytes())
            .map_err(|report| self.fault(item, applied, &format!("holds no JSON: {}", report.errors[0].message)))?;
        self.counts.count(conversion);
        if document.repairs().total() > 0 {
            self.counts.count(Conversion::RepairedJson);
        }
        self.add_converted(Item { member: item.member, value: document.root(), origin }, applied, nodes)
    }

    fn add_converted(&mut self, item: Item<'_>, applied @ (rule, _): Applied, nodes: &[&'a FieldNode]) -> RowResult {
        let converted = match item.value.kind() {
            Kind::Null => None,
            _ => rule.convert(item.value, self.counts).map_err(|why| self.fault(item, applied, &why))?,
        };
        if let Some((kind, text)) = converted {
            self.out.adding(item).scalar(item.member, kind, &text);
            return Ok(());
        }
        let index = self.out.builder.next_index();
        self.add_unchanged(item, nodes)?;
        if rule.column_type.is_some() && item.value.kind() == Kind::Object {
            self.out.builder.keep_in_one_cell(index);
        }
        Ok(())
    }

    /// Adds the item as it is, but for the rules that reach inside it.
    fn add_unchanged(&mut self, item: Item<'_>, nodes: &[&'a FieldNode]) -> RowResult {
        let (container, kind) = (item.value, item.value.kind());
        // A record's keys need not lie in its own text, so it is never copied in one piece.
        let is_entered = nodes.iter().any(|node| node.goes_on()) || self.out.builder.next_index() == 0;
        if !(matches!(kind, Kind::Array | Kind::Object) && is_entered) {
            self.out.adding(item).copy(item.member, container);
            return Ok(());
        }
        let others = self.other_steps(item, nodes)?;
        let (index, mut count, mut several) = (self.out.adding(item).open(item.member, kind), 0, Vec::new());
        for value in container.children() {
            let member = (kind == Kind::Object).then_some(value);
            let named = nodes.iter().filter_map(|node| node.members.get(member?));
            let reaches = |(only, _): &&(Option<u32>, _)| only.is_none_or(|index| index == value.index());
            let mut inner = named.chain(others.iter().filter(reaches).map(|(_, node)| *node));
            let child = Item { member, value, origin: item.origin };
            count += usize::from(match (inner.next(), inner.next()) {
                (None, _) => {
                    self.out.adding(child).copy(member, value);
                    true
                }
                (Some(only), None) => self.add(child, &[only])?,
                (Some(first), Some(second)) => {
                    several.clear();
                    several.extend([first, second].into_iter().chain(inner));
                    self.add(child, &several)?
                }
            });
        }
        self.out.builder.close(index, count);
        Ok(())
    }

    /// The nodes under steps other than names, each with the index of the one child that it applies to, if not all.
    fn other_steps(&self, item: Item<'_>, nodes: &[&'a FieldNode]) -> RowResult<Vec<(Option<u32>, &'a FieldNode)>> {
        let (container, is_object) = (item.value, item.value.kind() == Kind::Object);
        let fault = |value: Value<'_>, message| RowFault::at(item.origin.of(value.index()), message);
        let goes_in = |step: &Step| matches!(step, Step::Filter(_)) || is_object == (*step == Step::Members);
        let mut others = Vec::new();
        for node in nodes {
            let mut is_entered = is_object && !node.members.is_empty();
            for (step, inner) in node.others.iter().filter(|(step, _)| goes_in(step)) {
                is_entered = true;
                let picked = pick(step, container, self.record)
                    .map_err(|obstacle| fault(obstacle.value(), format!("a field's path with {step} {obstacle}")))?;
                others.extend((step.is_wildcard() || picked.is_some()).then(|| (picked.map(|it| it.1.index()), inner)));
            }
            // The value that should be hidden may well be in here, where the path cannot find it.
            if let Some(rule) = node.hiding_rule.filter(|_| !is_entered && !container.is_empty()) {
                let (path, found) = (&self.fields.rules[rule].0, container.kind().with_article());
                let message =
                    format!("the field {path} must stay hidden, but its path cannot go into this, which is {found}");
                return Err(fault(container, message));
            }
        }
        Ok(others)
    }

    #[cold]
    fn fault(&self, item: Item<'_>, (rule, field): Applied, why: &str) -> Box<RowFault> {
        let subject = field.map(|field| format!("the field {} ", self.fields.rules[field].0)).unwrap_or_default();
        RowFault::at(item.origin.of(item.value.index()), subject + &misfit(rule, item.value, why))
    }
}
