//! Gives out machine registers while instructions are emitted. When none is free, the value that is needed
//! last goes to the record. A live value that is in no register is always in its slot, or is a constant.

use iced_x86::Code::{self, *};
use iced_x86::Register;

use super::assembler::{Arg, Assembler, memory};
use super::control::TrapStub;
use super::liveness::{Liveness, LoopInfo};
use super::{SLOT_BYTES, Shared, Summary, Types, long_lanes};
use crate::InstructionSet;
use crate::lir::{Address, Op, Reg, Type};
use tirlab_ir::Map;

/// A machine register: the general ones by their encoding, and then the vector ones.
pub(super) type Place = usize;

pub(super) const RAX: Place = 0;
const RCX: Place = 1;
pub(super) const RDX: Place = 2;
const RBX: Place = 3;
const RSI: Place = 6;
const RDI: Place = 7;
const FIRST_VECTOR: Place = 16;
/// AVX2 has half as many.
const VECTORS: usize = 32;
pub(super) const PLACES: usize = FIRST_VECTOR + VECTORS;

/// The named ones, and `r8` to `r15`. `rax` and `rdx` are scratch, and `rbp` points at the record.
const GENERAL: &[Place] = &[RCX, RSI, RDI, RBX, 8, 9, 10, 11, 12, 13, 14, 15];
const VECTOR: &[Place] = &{
    let (mut places, mut number) = ([0; VECTORS], 0);
    while number < VECTORS {
        places[number] = FIRST_VECTOR + number;
        number += 1;
    }
    places
};

/// The registers that a loop leaves to its temporaries even if its variables could use them.
const LEAST_TEMPORARIES: usize = 3;

/// Within this many instructions, a second read is worth a register.
const SOON: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Held {
    reg: Reg,
    /// Whether its slot is out of date.
    is_dirty: bool,
}

pub(super) type State = [Option<Held>; PLACES];

pub(super) struct Emitter<'a> {
    pub(super) asm: Assembler,
    pub(super) liveness: &'a Liveness,
    pub(super) summary: &'a Summary,
    pub(super) state: State,
    /// The number of the current instruction.
    pub(super) position: u32,
    pub(super) traps: Vec<TrapStub>,
    pub(super) avx512: bool,
    pub(super) vnni: bool,
    types: &'a Types<'a>,
    /// The places that the current instruction is using, as bits.
    locked: u64,
    slots: Map<Reg, usize>,
}

pub(super) fn is_general(ty: Type) -> bool {
    !ty.is_float() && !ty.is_vector()
}

pub(super) fn register(place: Place, ty: Type) -> Register {
    let first = match (is_general(ty), ty.bytes()) {
        (true, 4) => Register::EAX,
        (true, _) => Register::RAX,
        (false, 64) => Register::ZMM0,
        (false, 32) => Register::YMM0,
        (false, _) => Register::XMM0,
    };
    first + place.checked_sub(FIRST_VECTOR).unwrap_or(place) as u32
}

/// The machine register at `place`, at the width of `ty`.
pub(super) fn at(place: Place, ty: Type) -> Arg {
    Arg::Reg(register(place, ty))
}

/// Picks the form of an instruction for `ty`.
///
/// For a general register, `codes` are those for 32 and 64 bits. Otherwise they are those for 128 and 256 bits of
/// 32-bit lanes, and then optionally for a float32 and a float64, which else take the first.
pub(super) fn form<const N: usize>(codes: [Code; N], ty: Type) -> Code {
    let is_long = usize::from(ty.lane_bits() == 64);
    if is_general(ty) {
        return codes[is_long];
    }
    if N == 4 && !ty.is_vector() {
        return codes[2 + is_long];
    }
    let code = codes[usize::from(ty.bytes() >= 32)];
    if ty.has_long_lanes() {
        long_lanes::counterpart(code)
    } else {
        code
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn new(
        types: &'a Types<'a>,
        summary: &'a Summary,
        liveness: &'a Liveness,
        shared: &[Shared],
        instruction_set: InstructionSet,
    ) -> Emitter<'a> {
        let slots = shared.iter().map(|shared| shared.reg).zip(0..).collect();
        Emitter {
            asm: Assembler::new(),
            liveness,
            summary,
            state: [None; PLACES],
            avx512: instruction_set.includes(InstructionSet::Avx512),
            vnni: instruction_set.includes(InstructionSet::Avx512Vnni),
            position: 0,
            traps: Vec::new(),
            types,
            locked: 0,
            slots,
        }
    }

    pub(super) fn record_bytes(&self) -> usize {
        self.slots.len() * SLOT_BYTES
    }

    pub(super) fn ty(&self, reg: Reg) -> Type {
        self.types.of(reg)
    }

    fn vector_places(&self) -> &'static [Place] {
        if self.avx512 {
            VECTOR
        } else {
            &VECTOR[..VECTOR.len() / 2]
        }
    }

    fn places_for(&self, ty: Type) -> &'static [Place] {
        if is_general(ty) {
            GENERAL
        } else {
            self.vector_places()
        }
    }

    fn place_of(&self, reg: Reg) -> Option<Place> {
        self.state
            .iter()
            .position(|held| held.is_some_and(|held| held.reg == reg))
    }

    fn last_use(&self, reg: Reg) -> u32 {
        self.liveness.lives.get(&reg).map_or(0, |life| life.last)
    }

    fn slot(&mut self, reg: Reg) -> Arg {
        let count = self.slots.len();
        memory(
            Register::RBP,
            (*self.slots.entry(reg).or_insert(count) * SLOT_BYTES) as i32,
        )
    }

    pub(super) fn copy(&mut self, to: Arg, from: Arg, ty: Type) {
        let code = match (to, from) {
            _ if to == from => return,
            (_, Arg::Immediate(_)) => form([Mov_rm32_imm32, Mov_rm64_imm32], ty),
            (Arg::Reg(_), _) if is_general(ty) => form([Mov_r32_rm32, Mov_r64_rm64], ty),
            _ if is_general(ty) => form([Mov_rm32_r32, Mov_rm64_r64], ty),
            (Arg::Reg(_), Arg::Reg(_)) => {
                form([VEX_Vmovaps_xmm_xmmm128, VEX_Vmovaps_ymm_ymmm256], ty)
            }
            (Arg::Reg(_), _) => form(
                [
                    VEX_Vmovups_xmm_xmmm128,
                    VEX_Vmovups_ymm_ymmm256,
                    VEX_Vmovss_xmm_m32,
                    VEX_Vmovsd_xmm_m64,
                ],
                ty,
            ),
            _ => form(
                [
                    VEX_Vmovups_xmmm128_xmm,
                    VEX_Vmovups_ymmm256_ymm,
                    VEX_Vmovss_m32_xmm,
                    VEX_Vmovsd_m64_xmm,
                ],
                ty,
            ),
        };
        self.asm.emit(code, &[to, from]);
    }

    /// These bits in every lane.
    pub(super) fn splat_constant(&mut self, bits: u64, ty: Type) -> Arg {
        let high = if ty.lane_bits() == 64 {
            bits >> 32
        } else {
            bits
        } as u32;
        self.asm.constant(std::array::from_fn(|lane| {
            if lane % 2 == 0 { bits as u32 } else { high }
        }))
    }

    pub(super) fn load_constant(&mut self, place: Place, bits: u64, ty: Type) {
        if is_general(ty) {
            self.asm.load_immediate(register(place, ty), bits);
        } else if bits == 0 {
            self.asm
                .emit(VEX_Vxorps_xmm_xmm_xmmm128, &[at(place, Type::F32); 3]);
        } else {
            let constant = self.splat_constant(bits, ty);
            self.copy(at(place, ty), constant, ty);
        }
    }

    /// Puts the value of `reg` at `place`, without changing the flags or noting that it is there.
    pub(super) fn load(&mut self, place: Place, reg: Reg) {
        let ty = self.ty(reg);
        match self.summary.constant(reg) {
            Some(bits) if self.place_of(reg) != Some(place) => self.load_constant(place, bits, ty),
            _ => {
                let source = self.operand(reg);
                self.copy(at(place, ty), source, ty);
            }
        }
    }

    fn write_back(&mut self, place: Place) {
        if let Some(Held {
            reg,
            is_dirty: true,
        }) = self.state[place]
        {
            let (slot, ty) = (self.slot(reg), self.ty(reg));
            self.copy(slot, at(place, ty), ty);
            self.state[place] = Some(Held {
                reg,
                is_dirty: false,
            });
        }
    }

    fn lock(&mut self, place: Place) -> Place {
        self.locked |= 1 << place;
        place
    }

    /// A register for the current instruction to overwrite.
    pub(super) fn temporary(&mut self, ty: Type) -> Place {
        let distance = |place: &Place| {
            let Some(Held { reg, is_dirty }) = self.state[*place] else {
                return u64::MAX;
            };
            let reads = self
                .liveness
                .lives
                .get(&reg)
                .map_or(&[][..], |life| &life.reads);
            let next = reads.get(reads.partition_point(|read| *read < self.position));
            let distance = u64::from(
                next.map_or(self.last_use(reg), |next| *next)
                    .saturating_sub(self.position),
            ) + 1;
            // A clean value needs no store, and can often be read as a memory operand.
            if is_dirty { distance } else { distance * 4 }
        };
        let unlocked = self
            .places_for(ty)
            .iter()
            .rev()
            .copied()
            .filter(|place| self.locked & (1 << place) == 0);
        let place = unlocked
            .max_by_key(distance)
            .unwrap_or(self.places_for(ty)[0]);
        self.write_back(place);
        self.state[place] = None;
        self.lock(place)
    }

    pub(super) fn address(&mut self, Address { base, offset }: Address) -> Arg {
        memory(register(self.in_register(base), Type::PTR), offset)
    }

    /// Where `reg` can be read: a register or memory.
    pub(super) fn operand(&mut self, reg: Reg) -> Arg {
        let ty = self.ty(reg);
        match (
            self.place_of(reg),
            self.liveness.folded.get(&reg),
            self.summary.constant(reg),
        ) {
            (Some(place), ..) => at(self.lock(place), ty),
            (_, Some(Op::Load(address, _)), _) => self.address(*address),
            (.., Some(bits)) => self.splat_constant(bits, ty),
            _ => self.slot(reg),
        }
    }

    /// The value of `reg`, if it is an integer that an instruction can hold.
    pub(super) fn immediate(&self, reg: Reg) -> Option<i32> {
        let (bits, ty) = (self.summary.constant(reg)?, self.ty(reg));
        if !is_general(ty) {
            None
        } else if ty.lane_bits() == 32 {
            Some(bits as i32)
        } else {
            i32::try_from(bits as i64).ok()
        }
    }

    pub(super) fn operand_or_immediate(&mut self, reg: Reg) -> Arg {
        self.immediate(reg)
            .map_or_else(|| self.operand(reg), Arg::Immediate)
    }

    pub(super) fn is_in_register(&self, reg: Reg) -> bool {
        self.place_of(reg).is_some()
    }

    pub(super) fn in_register(&mut self, reg: Reg) -> Place {
        if let Some(place) = self.place_of(reg) {
            return self.lock(place);
        }
        let place = self.temporary(self.ty(reg));
        self.load(place, reg);
        self.state[place] = Some(Held {
            reg,
            is_dirty: false,
        });
        place
    }

    /// Loads a value that the next instructions read too, as interleaved chains do, if that spills nothing.
    pub(super) fn keep_if_shared(&mut self, reg: Reg) {
        let is_read_soon = |reg: Reg| {
            let reads = self
                .liveness
                .lives
                .get(&reg)
                .map_or(&[][..], |life| &life.reads);
            reads
                .get(reads.partition_point(|read| *read <= self.position))
                .is_some_and(|next| next - self.position <= SOON)
        };
        if self.is_in_register(reg) || !is_read_soon(reg) {
            return;
        }
        let unlocked = || {
            self.vector_places()
                .iter()
                .copied()
                .filter(|place| self.locked & (1 << place) == 0)
        };
        let is_spare = |held: Held| !held.is_dirty && !is_read_soon(held.reg);
        let spare = unlocked().find(|place| self.state[*place].is_none());
        if let Some(place) =
            spare.or_else(|| unlocked().rfind(|place| self.state[*place].is_some_and(is_spare)))
        {
            self.state[place] = None;
            self.load(place, reg);
            self.lock(place);
            self.state[place] = Some(Held {
                reg,
                is_dirty: false,
            });
        }
    }

    /// Whether the instruction that sets `result` may overwrite the register that holds `operand`.
    pub(super) fn can_overwrite(&self, operand: Reg, result: Reg) -> bool {
        let is_same_kind = is_general(self.ty(operand)) == is_general(self.ty(result));
        is_same_kind
            && self.is_in_register(operand)
            && (operand == result || self.last_use(operand) <= self.position)
    }

    /// The register for `result`, which is asked for after the operands. It is none of theirs but for those
    /// in `reusable`, which the instruction reads before it writes.
    pub(super) fn result(&mut self, result: Reg, reusable: &[Reg]) -> Place {
        let own = self
            .place_of(result)
            .filter(|place| reusable.contains(&result) || self.locked & (1 << place) == 0);
        let reused = || {
            reusable
                .iter()
                .find(|operand| self.can_overwrite(**operand, result))
                .and_then(|operand| self.place_of(*operand))
        };
        match own.or_else(reused) {
            Some(place) => self.lock(place),
            None => self.temporary(self.ty(result)),
        }
    }

    /// The register for `result`, holding the value of `first`.
    pub(super) fn result_from(&mut self, result: Reg, first: Reg) -> Place {
        if self.summary.constant(first).is_none() {
            self.operand(first);
        }
        let place = self.result(result, &[first]);
        self.load(place, first);
        place
    }

    /// Ends the current instruction, which left `result` at its place.
    pub(super) fn finish(&mut self, result: Option<(Reg, Place)>) {
        if let Some((reg, place)) = result {
            if let Some(old) = self.place_of(reg) {
                self.state[old] = None;
            }
            self.locked |= 1 << place;
            self.state[place] = Some(Held {
                reg,
                is_dirty: true,
            });
        }
        let used = std::mem::take(&mut self.locked);
        for place in (0..PLACES).filter(|place| used & (1 << place) != 0) {
            self.state[place] =
                self.state[place].filter(|held| self.last_use(held.reg) > self.position);
        }
    }

    /// Forgets the values that nothing from `position` on needs.
    pub(super) fn forget_dead(&mut self, position: u32) {
        self.state = self
            .state
            .map(|held| held.filter(|held| self.last_use(held.reg) >= position));
    }

    /// Moves values to where `goal` has them, and others to their slots, without changing the flags.
    pub(super) fn conform(&mut self, goal: &State) {
        let wanted = |reg: Reg| goal.iter().flatten().find(|held| held.reg == reg);
        for place in 0..PLACES {
            let Some(held) = self.state[place] else {
                continue;
            };
            if wanted(held.reg).is_none_or(|wanted| !wanted.is_dirty) {
                self.write_back(place);
            }
            if wanted(held.reg).is_none() {
                self.state[place] = None;
            }
        }
        let reg_at = |state: &State, place: Place| state[place].map(|held| held.reg);
        loop {
            let pending = || {
                (0..PLACES).filter_map(|place| {
                    Some((
                        place,
                        reg_at(goal, place)
                            .filter(|reg| Some(*reg) != reg_at(&self.state, place))?,
                    ))
                })
            };
            let Some((place, reg)) = pending()
                .find(|(place, _)| self.state[*place].is_none())
                .or_else(|| pending().next())
            else {
                break;
            };
            // If the place is taken, the moves form a cycle, which goes through memory.
            self.write_back(place);
            self.state[place] = None;
            self.load(place, reg);
            let old = self.place_of(reg).and_then(|old| self.state[old].take());
            self.state[place] = old.or(Some(Held {
                reg,
                is_dirty: false,
            }));
        }
        (self.state, self.locked) = (*goal, 0);
    }

    /// Chooses what stays in registers around a loop: its variables, then what it reads most, as far as that
    /// leaves room for the values that it makes.
    pub(super) fn plan_loop(&self, info: &LoopInfo) -> State {
        let mut goal = [None; PLACES];
        for places in [GENERAL, self.vector_places()] {
            let is_here = |reg: &Reg| self.places_for(self.ty(*reg))[0] == places[0];
            let used = info
                .uses
                .iter()
                .filter(|(reg, _)| is_here(reg) && self.immediate(**reg).is_none());
            let mut ranked: Vec<_> = used
                .map(|(reg, found)| {
                    (
                        found.is_set,
                        self.summary.constant(*reg).is_none(),
                        found.weight,
                        *reg,
                    )
                })
                .collect();
            let passing = places
                .iter()
                .filter_map(|place| self.state[*place])
                .filter(|held| !info.uses.contains_key(&held.reg));
            ranked.extend(passing.map(|held| (false, false, 0, held.reg)));
            ranked.sort_unstable_by(|a, b| b.cmp(a));
            let pressure = self.pressure(info.locals.iter().copied().filter(is_here));
            let room = |is_set: bool| {
                places.len().saturating_sub(if is_set {
                    pressure.min(LEAST_TEMPORARIES)
                } else {
                    pressure + 1
                })
            };
            let kept = ranked
                .iter()
                .enumerate()
                .take_while(|(index, found)| *index < room(found.0));
            let (staying, arriving): (Vec<_>, Vec<_>) = kept
                .map(|(_, found)| Held {
                    reg: found.3,
                    is_dirty: found.0,
                })
                .partition(|held| self.is_in_register(held.reg));
            for held in staying.into_iter().chain(arriving) {
                if let Some(place) = self
                    .place_of(held.reg)
                    .or_else(|| places.iter().copied().find(|place| goal[*place].is_none()))
                {
                    goal[place] = Some(held);
                }
            }
        }
        goal
    }

    /// The most of `regs` that are live at one time.
    fn pressure(&self, regs: impl Iterator<Item = Reg>) -> usize {
        let lives = regs.filter_map(|reg| self.liveness.lives.get(&reg));
        let mut changes: Vec<(u32, i32)> = lives
            .flat_map(|life| [(life.first, 1), (life.last, -1)])
            .collect();
        changes.sort_unstable();
        changes
            .iter()
            .fold((0, 0), |(live, most), change| {
                (live + change.1, most.max(live + change.1))
            })
            .1 as usize
    }

    /// Drops the values that are first set after `position`, as a loop's own are when it repeats.
    pub(super) fn forget_set_after(&mut self, position: u32) {
        let is_older = |held: &Held| {
            self.liveness
                .lives
                .get(&held.reg)
                .is_some_and(|life| life.first <= position)
        };
        self.state = self.state.map(|held| held.filter(is_older));
    }
}
