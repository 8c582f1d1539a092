//! Replacing a tile's loops by a hand-written kernel that computes the same thing.

use super::state::{quoted, refusal, refuse};
use super::tree::undeclared;
use super::{BlockRef, NodeRef, Schedule};
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{
    Block, Buffer, BufferRegion, Expr, ExprKind, MatchBuffer, Mutator, PrimFunc, Range, Stmt,
    StmtKind, Substitution, Var,
};
use tirlab_ir::{Map, Name};
use tirlab_source::Result;

/// What a tile computes, and the code to put in its place. As in TVM, the two are trusted to agree.
#[derive(Clone, Debug)]
pub struct TensorIntrin {
    name: Name,
    description: PrimFunc,
    implementation: PrimFunc,
}

impl TensorIntrin {
    /// Both functions must take buffers alone, of the same types and ranks.
    pub fn new(
        name: impl Into<Name>,
        description: PrimFunc,
        implementation: PrimFunc,
    ) -> Result<TensorIntrin> {
        let name = name.into();
        let kinds = |func: &PrimFunc| {
            func.params
                .iter()
                .map(|param| {
                    param
                        .as_buffer()
                        .map(|buffer| (buffer.dtype, buffer.rank()))
                })
                .collect::<Option<Vec<_>>>()
        };
        if kinds(&description).is_none() || kinds(&description) != kinds(&implementation) {
            refuse!(
                "the description and the implementation of `{name}` must take the same buffers, and nothing else"
            );
        }
        Ok(TensorIntrin {
            name,
            description,
            implementation,
        })
    }
}

/// Compares a tile with a description, and learns which region each of the description's buffers stands for.
struct Matcher {
    analyzer: Analyzer,
    /// The description's variables, as the tile's.
    vars: Substitution,
    inner: Vec<Var>,
    regions: Map<Buffer, (Buffer, Vec<Expr>)>,
}

type Outcome = std::result::Result<(), String>;

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(complaint()) }
}

impl Matcher {
    fn equal(&mut self, found: &Expr, wanted: &Expr, what: &str) -> Outcome {
        let wanted = self.vars.expr(wanted);
        require(self.analyzer.can_prove_equal(found, &wanted), || {
            format!("{what} is {found}, where the description has {wanted}")
        })
    }

    fn stmt(&mut self, found: &Stmt, wanted: &Stmt) -> Outcome {
        match (found.kind(), wanted.kind()) {
            (StmtKind::For(found), StmtKind::For(wanted)) => {
                self.equal(
                    &found.min,
                    &wanted.min,
                    &format!("the start of loop `{}`", found.var.name()),
                )?;
                self.equal(
                    &found.extent,
                    &wanted.extent,
                    &format!("the extent of loop `{}`", found.var.name()),
                )?;
                self.vars.set_var(&wanted.var, found.var.expr());
                self.inner.push(found.var.clone());
                self.analyzer.bind_range(&found.var, &found.range());
                self.stmt(&found.body, &wanted.body)
            }
            (StmtKind::Block(found), StmtKind::Block(wanted)) => self.block(found, wanted),
            (StmtKind::Seq(found), StmtKind::Seq(wanted)) if found.len() == wanted.len() => found
                .iter()
                .zip(wanted)
                .try_for_each(|(found, wanted)| self.stmt(found, wanted)),
            _ => match (found.as_store(), wanted.as_store()) {
                (Some(found), Some(wanted)) => self
                    .access((found.0, found.1), (wanted.0, wanted.1))
                    .and_then(|()| self.expr(found.2, wanted.2)),
                _ => Err("its statements are not nested as the description's are".to_owned()),
            },
        }
    }

    fn block(&mut self, found: &Block, wanted: &Block) -> Outcome {
        let is_plain = |block: &Block| {
            block.predicate.is_none() && block.allocs.is_empty() && block.matches.is_empty()
        };
        require(is_plain(found) && is_plain(wanted), || {
            format!(
                "block `{}` or the description has a predicate or a buffer of its own",
                found.name
            )
        })?;
        let kinds = |block: &Block| block.iters.iter().map(|iter| iter.kind).collect::<Vec<_>>();
        require(kinds(found) == kinds(wanted), || {
            format!(
                "the iterators of block `{}` differ in number or kind from the description's",
                found.name
            )
        })?;
        for (found, wanted) in found.iters.iter().zip(&wanted.iters) {
            self.equal(
                &found.value,
                &wanted.value,
                &format!("iterator `{}`", found.var.name()),
            )?;
            self.vars.set_var(&wanted.var, found.var.expr());
            self.inner.push(found.var.clone());
            let Range { min, extent } = &found.domain;
            let offset = &found.value - min;
            if self.analyzer.can_prove_in_range(&offset, extent) {
                self.analyzer.bind_range(&found.var, &found.domain);
            }
        }
        match (&found.init, &wanted.init) {
            (Some(found), Some(wanted)) => self.stmt(found, wanted)?,
            (None, None) => {}
            _ => {
                return Err(format!(
                    "only one of block `{}` and the description has an init",
                    found.name
                ));
            }
        }
        self.stmt(&found.body, &wanted.body)
    }

    fn access(
        &mut self,
        (found, at): (&Buffer, &[Expr]),
        (wanted, wanted_at): (&Buffer, &[Expr]),
    ) -> Outcome {
        require(
            found.dtype == wanted.dtype && at.len() >= wanted_at.len(),
            || {
                format!(
                    "buffer `{}` is {} of rank {}, where the description has {} of rank {}",
                    found.name,
                    found.dtype,
                    found.rank(),
                    wanted.dtype,
                    wanted.rank()
                )
            },
        )?;
        let skipped = at.len() - wanted_at.len();
        let start = |(axis, index): (usize, &Expr)| match axis.checked_sub(skipped) {
            Some(axis) => self
                .analyzer
                .simplify(&(index - self.vars.expr(&wanted_at[axis]))),
            None => self.analyzer.simplify(index),
        };
        let starts: Vec<Expr> = at.iter().enumerate().map(start).collect();
        let is_fixed = starts
            .iter()
            .all(|start| start.is_pure() && !self.inner.iter().any(|var| start.uses(var)));
        let region = (found.clone(), starts);
        require(
            is_fixed
                && *self
                    .regions
                    .entry(wanted.clone())
                    .or_insert_with(|| region.clone())
                    == region,
            || {
                format!(
                    "buffer `{}` is not indexed as the description's `{}` is",
                    found.name, wanted.name
                )
            },
        )
    }

    fn expr(&mut self, found: &Expr, wanted: &Expr) -> Outcome {
        let is_alike = found.dtype() == wanted.dtype()
            && match (found.kind(), wanted.kind()) {
                (
                    ExprKind::Load {
                        buffer,
                        indices,
                        predicate: None,
                    },
                    ExprKind::Load {
                        buffer: other,
                        indices: at,
                        predicate: None,
                    },
                ) => {
                    return self.access((buffer, indices), (other, at));
                }
                (ExprKind::Binary(a, ..), ExprKind::Binary(b, ..)) => a == b,
                (
                    ExprKind::Call { callee: a, args },
                    ExprKind::Call {
                        callee: b,
                        args: others,
                    },
                ) => a == b && args.len() == others.len(),
                (ExprKind::Cast(_), ExprKind::Cast(_))
                | (ExprKind::Not(_), ExprKind::Not(_))
                | (ExprKind::Select(..), ExprKind::Select(..)) => true,
                _ if *found == self.vars.expr(wanted) && found.is_pure() => return Ok(()),
                _ => false,
            };
        require(is_alike, || {
            format!("it computes `{found}`, where the description has `{wanted}`")
        })?;
        let (mut left, mut right) = (Vec::new(), Vec::new());
        found.kind().for_each_child(|child| left.push(child));
        wanted.kind().for_each_child(|child| right.push(child));
        left.into_iter()
            .zip(right)
            .try_for_each(|(found, wanted)| self.expr(found, wanted))
    }
}

impl Schedule {
    /// Replaces the body of a block by the intrinsic's implementation, if it is what the intrinsic describes.
    /// A loop is blockized first.
    pub fn tensorize(
        &mut self,
        target: impl Into<NodeRef>,
        intrinsic: &TensorIntrin,
    ) -> Result<()> {
        let target = target.into();
        self.compound(|schedule| {
            let block = match target {
                NodeRef::Block(block) => block,
                NodeRef::Loop(found) => schedule.blockize(found)?,
            };
            schedule.replace_tile(block, intrinsic)
        })?;
        self.record(format_args!(
            "tensorize(block_or_loop={target}, tensor_intrin={})",
            quoted(&intrinsic.name)
        ));
        Ok(())
    }

    fn replace_tile(&mut self, target: BlockRef, intrinsic: &TensorIntrin) -> Result<()> {
        let (site, block) = self.block_site(target)?;
        let mismatch = |reason: String| {
            refusal(format!(
                "block `{}` is not what `{}` describes: {reason}",
                block.name, intrinsic.name
            ))
        };
        let mut matcher = Matcher {
            analyzer: self.analyzer(&site),
            vars: Substitution::default(),
            inner: Vec::new(),
            regions: Map::default(),
        };
        let described = intrinsic
            .description
            .body
            .as_block()
            .map_or(&intrinsic.description.body, |root| &root.body);
        matcher.stmt(&block.body, described).map_err(mismatch)?;

        // Each use of the implementation needs variables and buffers of its own.
        let mut copy = Substitution::renewing();
        intrinsic
            .implementation
            .symbols()
            .iter()
            .for_each(|symbol| drop(copy.define_var(symbol)));
        let mut matches = block.matches.clone();
        for (described, param) in intrinsic
            .description
            .buffers()
            .zip(intrinsic.implementation.buffers())
        {
            let Some((source, starts)) = matcher.regions.remove(described) else {
                return Err(mismatch(format!(
                    "the description never uses its buffer `{}`",
                    described.name
                )));
            };
            let ones = std::iter::repeat_n(Expr::i32(1), source.rank() - described.rank());
            let ranges = starts
                .into_iter()
                .zip(ones.chain(described.shape.iter().cloned()));
            let ranges = ranges
                .map(|(min, extent)| Range {
                    extent: extent.cast(min.dtype()),
                    min,
                })
                .collect();
            matches.push(MatchBuffer {
                buffer: copy.define_buffer(param, true),
                source: BufferRegion {
                    buffer: source,
                    ranges,
                },
            });
        }
        let mut names = Vec::new();
        let code = copy.stmt(&intrinsic.implementation.body).rewrite(|stmt| {
            let inner = stmt.as_block()?;
            names.push(self.free_name(&format!("{}_{}_{}", block.name, inner.name, names.len())));
            Some(stmt.with_kind(StmtKind::Block(Block {
                name: names.last()?.clone(),
                ..inner.clone()
            })))
        });
        let new = match code.as_block().filter(|root| root.iters.is_empty()) {
            Some(root) => Block {
                matches: [matches, root.matches.clone()].concat(),
                allocs: [block.allocs.clone(), root.allocs.clone()].concat(),
                body: root.body.clone(),
                ..block
            },
            None => Block {
                matches,
                body: code,
                ..block
            },
        };
        self.irregular.extend(names);
        self.commit(site.with_block(undeclared(new)))
    }
}
