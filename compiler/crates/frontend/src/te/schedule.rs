//! The state of a `te` schedule, and the primitives that arrange one stage's loops.
//!
//! A primitive only records a choice. Extents are worked out when the schedule is lowered, since a stage that is
//! computed inside another covers only what is read there.

use std::rc::Rc;

use tirlab_ir::tir::{Buffer, Expr, LoopKind, Var};
use tirlab_ir::{Attr, Attrs, DType, Map, Name, Set};
use tirlab_source::{Diagnostic, Result, Span, bail, limits};

use super::{Axis, Body, Graph, Operation};

/// The length that a split fixes.
#[derive(Clone, Debug)]
pub(crate) enum Factor {
    Inner(Expr),
    Outer(Expr),
}

#[derive(Clone, Debug)]
pub(super) enum Relation {
    Split {
        parent: Var,
        outer: Var,
        inner: Var,
        factor: Factor,
    },
    Fuse {
        outer: Var,
        inner: Var,
        fused: Var,
    },
    /// A loop of one iteration, which is what fusing no axes gives.
    Unit(Var),
}

/// Where a stage is computed.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Root,
    Inline,
    /// Inside this loop of the stage that has this key.
    At(Buffer, Var, Span),
}

/// One operation, and what has been chosen for it.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub operation: Rc<Operation>,
    /// Its loops, outermost first.
    pub leaves: Vec<Var>,
    pub place: Place,
    pub scope: Name,
    /// Results are stored only where this holds.
    pub store_predicate: Option<Expr>,
    pub(super) relations: Vec<Relation>,
    /// The reduction's axes, and all that were made from them.
    pub(super) reduced: Set<Var>,
    pub(super) kinds: Map<Var, LoopKind>,
    /// The variable of each thread axis, with the loop that is bound to it.
    pub(super) threads: Vec<(Var, Var)>,
    pub(super) annotations: Map<Var, Attrs>,
}

impl Stage {
    pub(super) fn new(operation: Rc<Operation>) -> Stage {
        let vars = |axes: &[Axis]| axes.iter().map(|axis| axis.var.clone()).collect::<Vec<_>>();
        let (spatial, reduced) = match &operation.body {
            Body::Compute(compute) => (vars(&compute.axes), vars(compute.reduce_axes())),
            Body::Scan(scan) => (vec![scan.time.var.clone()], Vec::new()),
            Body::Placeholder | Body::Opaque { .. } => Default::default(),
        };
        Stage {
            operation,
            leaves: [&spatial[..], &reduced].concat(),
            place: Place::Root,
            scope: "global".into(),
            store_predicate: None,
            relations: Vec::new(),
            reduced: reduced.into_iter().collect(),
            kinds: Map::default(),
            threads: Vec::new(),
            annotations: Map::default(),
        }
    }

    pub fn position(&self, axis: &Var) -> Result<usize> {
        self.leaves
            .iter()
            .position(|leaf| leaf == axis)
            .ok_or_else(|| {
                let message = format!(
                    "`{}` is not a loop of `{}`",
                    axis.name(),
                    self.operation.name
                );
                let loops = tirlab_ir::join(self.leaves.iter().map(Var::name));
                Diagnostic::invalid(Span::NONE, message).with_help(format!(
                    "after the splits and fusions so far, its loops are: {loops}"
                ))
            })
    }

    /// Puts new loops with these names in place of the `count` from `position` on.
    fn replace<const N: usize>(
        &mut self,
        position: usize,
        count: usize,
        names: [String; N],
    ) -> Result<[Var; N]> {
        if self.operation.as_compute().is_none() {
            bail!(
                Span::NONE,
                "the loops of `{}` cannot be changed: it is no `te.compute`",
                self.operation.name
            );
        }
        if self.relations.len() >= limits::NESTING {
            let message = format!("a stage may be split and fused {} times", limits::NESTING);
            return Err(Diagnostic::limit(Span::NONE, message));
        }
        let old = &self.leaves[position..position + count];
        if let Some(marked) = old.iter().find(|it| self.kinds.contains_key(it)) {
            bail!(
                Span::NONE,
                "`{}` is no longer a serial loop, so it cannot be split or fused",
                marked.name()
            );
        }
        let dtype = old
            .iter()
            .map(Var::dtype)
            .max_by_key(|it| it.bits)
            .unwrap_or(DType::I32);
        // Names would otherwise double in length with each round of splitting and fusing.
        const LONGEST_NAME: usize = 64;
        let new =
            names.map(|name| Var::new(&name[..name.floor_char_boundary(LONGEST_NAME)], dtype));
        if old.iter().any(|it| self.reduced.contains(it)) {
            self.reduced.extend(new.clone());
        }
        self.leaves.splice(position..position + count, new.clone());
        Ok(new)
    }

    /// Gives the outer and the inner loop.
    pub fn split(&mut self, parent: &Var, factor: Factor) -> Result<[Var; 2]> {
        let (Factor::Inner(length) | Factor::Outer(length)) = &factor;
        if length.as_int().is_some_and(|length| length < 1) {
            bail!(Span::NONE, "a loop cannot be split by {length}");
        }
        let names = ["outer", "inner"].map(|part| format!("{}_{part}", parent.name()));
        let parts = self.replace(self.position(parent)?, 1, names)?;
        let [outer, inner] = parts.clone();
        self.relations.push(Relation::Split {
            parent: parent.clone(),
            outer,
            inner,
            factor,
        });
        Ok(parts)
    }

    pub fn fuse(&mut self, axes: &[Var]) -> Result<Var> {
        let Some((first, rest)) = axes.split_first() else {
            let [unit] = self.replace(0, 0, ["singleton".to_owned()])?;
            self.relations.push(Relation::Unit(unit.clone()));
            return Ok(unit);
        };
        self.position(first)?;
        rest.iter().try_fold(first.clone(), |outer, inner| {
            self.fuse_two(outer, inner.clone())
        })
    }

    fn fuse_two(&mut self, mut outer: Var, mut inner: Var) -> Result<Var> {
        if self.position(&outer)? == self.position(&inner)? + 1 {
            std::mem::swap(&mut outer, &mut inner);
        }
        let (position, names) = (self.position(&outer)?, [outer.name(), inner.name()]);
        if self.position(&inner)? != position + 1 {
            bail!(
                Span::NONE,
                "`{}` and `{}` are not neighbours, so they cannot be fused",
                names[0],
                names[1]
            );
        }
        if self.reduced.contains(&outer) != self.reduced.contains(&inner) {
            bail!(
                Span::NONE,
                "only one of `{}` and `{}` is a reduction, so they cannot be fused",
                names[0],
                names[1]
            );
        }
        let [fused] = self.replace(position, 2, [format!("{}_{}_fused", names[0], names[1])])?;
        self.relations.push(Relation::Fuse {
            outer,
            inner,
            fused: fused.clone(),
        });
        Ok(fused)
    }

    /// Puts `axes` in this order, in the places that they hold between them.
    pub fn reorder(&mut self, axes: &[Var]) -> Result<()> {
        let mut places = axes
            .iter()
            .map(|axis| self.position(axis))
            .collect::<Result<Vec<_>>>()?;
        places.sort_unstable();
        if let Some(twice) = places.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!(
                Span::NONE,
                "`reorder` got `{}` twice",
                self.leaves[twice[0]].name()
            );
        }
        for (place, axis) in places.into_iter().zip(axes) {
            self.leaves[place] = axis.clone();
        }
        Ok(())
    }

    pub fn set_kind(&mut self, axis: &Var, kind: LoopKind) -> Result<()> {
        self.position(axis)?;
        let is_ordered =
            self.reduced.contains(axis) || matches!(self.operation.body, Body::Scan(_));
        if is_ordered && matches!(kind, LoopKind::Parallel | LoopKind::Vectorized) {
            let message = format!(
                "the steps of `{}` build on each other, so they cannot run at once",
                axis.name()
            );
            return Err(Diagnostic::invalid(Span::NONE, message)
                .with_help("for a reduction, `rfactor` makes them independent"));
        }
        self.kinds.insert(axis.clone(), kind);
        Ok(())
    }

    /// `thread` is the variable of a thread axis, whose `tag` is such as `threadIdx.x`.
    pub fn bind(&mut self, axis: &Var, thread: &Var, tag: Name) -> Result<()> {
        self.set_kind(axis, LoopKind::bound(&*tag))?;
        self.threads.push((thread.clone(), axis.clone()));
        Ok(())
    }

    pub fn annotate(&mut self, axis: &Var, key: &str, value: Attr) -> Result<()> {
        self.position(axis)?;
        self.annotations
            .entry(axis.clone())
            .or_default()
            .set(key, value);
        Ok(())
    }
}

/// Clones are cheap, and share the stages that neither changes.
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    /// Each after those that it reads.
    pub(super) stages: Vec<Rc<Stage>>,
    /// The keys of the operations that it was made for.
    pub outputs: Vec<Buffer>,
    pub(super) tensorized: Vec<super::tensorize::Use>,
}

impl Schedule {
    /// Computes each operation that `tensors` need in turn, with its axes as its loops.
    pub fn new(graph: &Graph, tensors: &[Buffer]) -> Result<Schedule> {
        let keys = tensors
            .iter()
            .map(|tensor| Ok(graph.producer(tensor)?.key().clone()));
        let stages = graph.needed_by(tensors)?.into_iter().map(Stage::new);
        Ok(Schedule {
            stages: stages.map(Rc::new).collect(),
            outputs: keys.collect::<Result<_>>()?,
            tensorized: Vec::new(),
        })
    }

    pub fn stages(&self) -> impl ExactSizeIterator<Item = &Stage> {
        self.stages.iter().map(|stage| &**stage)
    }

    pub(super) fn position(&self, tensor: &Buffer) -> Result<usize> {
        let position = self
            .stages()
            .position(|stage| stage.operation.outputs.contains(tensor));
        position.ok_or_else(|| {
            Diagnostic::invalid(
                Span::NONE,
                format!("`{}` is not a part of this schedule", tensor.name),
            )
        })
    }

    pub fn stage(&self, tensor: &Buffer) -> Result<&Stage> {
        Ok(&self.stages[self.position(tensor)?])
    }

    pub fn stage_mut(&mut self, tensor: &Buffer) -> Result<&mut Stage> {
        let position = self.position(tensor)?;
        Ok(Rc::make_mut(&mut self.stages[position]))
    }

    /// Chooses where `tensor` is computed.
    pub fn place(&mut self, tensor: &Buffer, place: Place) -> Result<()> {
        let operation = &self.stage(tensor)?.operation;
        let (name, is_output) = (&operation.name, self.outputs.contains(operation.key()));
        match (&place, operation.as_compute()) {
            (Place::Root, _) => {}
            (_, None) => bail!(
                Span::NONE,
                "`{name}` cannot be moved: it is no `te.compute`"
            ),
            _ if is_output => bail!(
                Span::NONE,
                "`{name}` is an output of the schedule, so all of it must be computed"
            ),
            (Place::Inline, Some(compute)) if compute.reduction.is_some() => {
                bail!(
                    Span::NONE,
                    "`{name}` is a reduction, so it cannot be inlined"
                )
            }
            (Place::Inline, _) => {}
            (Place::At(parent, axis, _), _) => drop(self.stage(parent)?.position(axis)?),
        }
        self.stage_mut(tensor)?.place = place;
        Ok(())
    }
}
