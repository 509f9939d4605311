"""Runs one thread of an entry's machine code, as nvdisasm lists it for sm_75 to sm_90.

The simulator runs PTX, so it cannot see what the assembler does to a program. This interpreter knows only integer
instructions and global memory, and raises NotImplementedError for the rest. NVIDIA does not document machine code, so
the tests compare it with wasmtime on ordinary input as well.
"""

import operator
import re
import struct

from tensorwasm import abi
from tensorwasm.runtime.launcher import packer

CONTEXT, MEMORY = 0x7000_0000_0000, 0x7100_0000_0000  # where the two buffers lie
WORD = 0xFFFF_FFFF

_ROW = re.compile(r"^(\S+):$|^\s+/\*([0-9a-f]+)\*/\s+(?:@(\S+)\s+)?(\S+?)(?:\s+(.*?))?\s*;", re.MULTILINE)
_IGNORED = ("NOP", "BSSY", "BSYNC", "BREAK", "BMOV", "YIELD", "WARPSYNC", "MEMBAR", "ERRBAR", "CGAERRBAR", "CCTL")
_COMPARISONS = {name.upper(): getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_CONNECTIVES = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
_SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


class StillRunning(Exception):
    """The thread has used up its steps."""


class OutsideTheSandbox(Exception):
    """The thread has touched an address that is in neither linear memory nor the context record."""


def code_of(listing, entry):
    """The part of a listing that holds an entry and the functions that it calls."""
    return re.search(rf"(?ms)^\.text\.{re.escape(entry.name)}:$.*?(?=^//-----|\Z)", listing)[0]


def run(program, listing, entry, args, memory, steps=2000, meanwhile=None):
    """Runs the only thread of a grid. Gives the kind of its trap, or else the i64 that a call leaves as its result.

    If the thread is still running after so many steps, `meanwhile` acts as another thread, and it gets as many again.
    """
    context = bytearray(program.manifest.context_bytes)
    ambients = {abi.CONTEXT: CONTEXT, abi.memory_base(0): MEMORY, abi.memory_size(0): len(memory), abi.TIMEOUT: 1 << 62}
    params = packer(entry)(dict.fromkeys(entry.ambients, 0) | ambients, args)
    # Constant bank 0 starts with the block's and the grid's shape.
    bank = struct.pack("<6I", *[1] * 6).ljust(0x210 if program.manifest.arch == "sm_90" else 0x160, b"\0") + params
    thread = _Thread(code_of(listing, entry), bank, {CONTEXT: context, MEMORY: memory})
    try:
        thread.run(steps)
    except StillRunning:
        if not meanwhile:
            raise
        meanwhile()
        thread.run(steps)
    (code,) = struct.unpack_from("<I", context, abi.TRAP_CODE)
    return program.manifest.traps[code - 1] if code else struct.unpack_from("<q", context, abi.MAILBOX)[0]


def _signed(number, bits=32):
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _is_predicate(operand):
    return bool(re.fullmatch(r"!?U?P[T\d]", operand))


def _look_up(table, a, b, c):
    """A function of three bits, given by its truth table, on each bit of three words."""
    rows = (row for row in range(8) if table >> row & 1)
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & WORD for row in rows)


class _Thread:
    """A method named after a mnemonic takes the modifiers and the operands. Uniform instructions share them."""

    def __init__(self, code, bank, buffers):
        self.bank, self.buffers = bank, buffers
        self.registers = {"PT": 1, "UPT": 1}
        self.instructions, self.labels = [], {}
        for label, _, guard, opcode, operands in _ROW.findall(code):
            if label:
                self.labels[label] = len(self.instructions)
            else:
                operands = re.split(r"[, ]+", operands.replace(".reuse", "")) if operands else []
                self.instructions.append((guard or "PT", opcode.split("."), operands))
        self.next = 0

    def run(self, steps):
        for _ in range(steps):
            guard, (mnemonic, *modifiers), operands = self.instructions[self.next]
            self.next += 1
            if mnemonic in _IGNORED or not self.read(guard):
                continue
            if mnemonic == "EXIT":
                if all(map(self.read, operands)):
                    return
                continue
            if not (method := getattr(self, mnemonic.removeprefix("U"), None)):
                raise NotImplementedError(mnemonic)
            method(modifiers, *operands)
        raise StillRunning

    # Operands

    def read(self, operand, words=1):
        """A negation is left as the complement plus one, so that a sum has the hardware's carry."""
        mask = (1 << 32 * words) - 1
        if operand[0] == "!":
            return 1 - self.read(operand[1:])
        if operand.lstrip("-").startswith("0x"):
            return int(operand, 16) & mask
        if operand[0] in "-~":
            return (self.read(operand[1:], words) ^ mask) + (operand[0] == "-")
        if place := re.fullmatch(r"c\[0x0\]\[(\w+)\]", operand):
            start = self.read(place[1])
            return int.from_bytes(self.bank[start : start + 4 * words], "little")
        if operand.endswith("RZ") or operand.startswith("SR_"):  # its place in the grid is 0, and so is the time
            return 0
        return sum(self.registers.get(name, 0) << 32 * at for at, name in enumerate(self._names(operand, words)))

    def write(self, operand, value, words=1):
        if not operand.endswith(("RZ", "PT")):
            for at, name in enumerate(self._names(operand, words)):
                self.registers[name] = value >> 32 * at & WORD

    def _names(self, operand, words):
        if not (parts := re.fullmatch(r"(U?[RP])(\d+|T)", operand)):
            raise NotImplementedError(operand)
        return [operand, *(f"{parts[1]}{int(parts[2]) + at}" for at in range(1, words))]

    def _sum(self, result, terms, carries_out, carries_in, words=1):
        total = sum(terms) + sum(map(self.read, carries_in))
        for at, carry in enumerate(carries_out):
            self.write(carry, total >> 32 * words > at)
        self.write(result, total, words)

    def _split(self, operands):
        """The leading predicates, the numbers, and the trailing predicates."""
        places = [at for at, operand in enumerate(operands) if not _is_predicate(operand)]
        return operands[: places[0]], operands[places[0] : places[-1] + 1], operands[places[-1] + 1 :]

    # Control

    def BRA(self, modifiers, *operands):
        if all(map(self.read, operands[:-1])):
            self.next = self.labels[operands[-1][2:-1]]

    CALL = BRA

    def RET(self, modifiers, *operands):
        if all(map(self.read, operands[:-2])):
            self.next = self.read(operands[-2]) // 16

    def VOTE(self, modifiers, *operands):
        for result in operands[:-1]:
            self.write(result, self.read(operands[-1]))

    VOTEU = VOTE

    # Arithmetic

    def MOV(self, modifiers, result, source):
        words = 2 if "64" in modifiers else 1
        self.write(result, self.read(source, words), words)

    LDC = S2R = S2UR = R2UR = MOV

    def HFMA2(self, modifiers, result, a, b, high, low):
        """Only as the assembler uses it to make a constant."""
        if (a, b) != ("-RZ", "RZ"):
            raise NotImplementedError("HFMA2")
        self.write(result, int.from_bytes(struct.pack("<2e", float(low), float(high)), "little"))

    def CS2R(self, modifiers, result, source):
        self.write(result, 0, 1 if "32" in modifiers else 2)

    def IADD3(self, modifiers, result, *operands):
        carries_out, terms, carries_in = self._split(operands)
        self._sum(result, map(self.read, terms), carries_out, carries_in)

    VIADD = IADD3

    def IMAD(self, modifiers, result, *operands):
        carries_out, (a, b, c), carries_in = self._split(operands)
        a, b = (self.read(factor) & WORD if "U32" in modifiers else _signed(self.read(factor)) for factor in (a, b))
        words = 2 if "WIDE" in modifiers or "HI" in modifiers else 1
        terms = [a * b % (1 << 32 * words), self.read(c, words)]
        if "HI" in modifiers:
            self._sum(result, [(sum(terms) + sum(map(self.read, carries_in))) >> 32], carries_out, ())
        else:
            self._sum(result, terms, carries_out, carries_in, words)

    def LEA(self, modifiers, result, *operands):
        carries_out, (a, b, *high, count), carries_in = self._split(operands)
        if "HI" in modifiers:
            low = self.read(a.lstrip("-~"))
            whole = _signed(low) if "SX32" in modifiers else self.read(high[0]) << 32 | low
            shifted = whole << self.read(count) >> 32 & WORD
        else:
            shifted = self.read(a.lstrip("-~")) << self.read(count) & WORD
        if a[0] in "-~":
            shifted = (shifted ^ WORD) + (a[0] == "-")
        self._sum(result, [shifted, self.read(b)], carries_out, carries_in)

    def SHF(self, modifiers, result, low, count, high):
        bits = 64 if {"U64", "S64"} & {*modifiers} else 32
        count = self.read(count) % bits if "W" in modifiers else min(self.read(count), bits)
        whole = self.read(high) << 32 | self.read(low)
        if {"S32", "S64"} & {*modifiers}:
            whole = _signed(whole, 64)
        whole = whole << count if "L" in modifiers else whole >> count
        self.write(result, whole >> 32 if "HI" in modifiers else whole)

    def LOP3(self, modifiers, *operands):
        *flags, result, a, b, c, table, _ = operands
        bits = _look_up(self.read(table), *map(self.read, (a, b, c)))
        self.write(result, bits)
        for flag in flags:
            self.write(flag, bits != 0)

    def PRMT(self, modifiers, result, low, picks, high):
        pool = struct.pack("<2I", self.read(low), self.read(high))
        pool += bytes(0xFF if byte >> 7 else 0 for byte in pool)  # each byte's sign
        self.write(result, int.from_bytes(bytes(pool[self.read(picks) >> 4 * at & 15] for at in range(4)), "little"))

    def PLOP3(self, modifiers, first, second, a, b, c, *tables):
        inputs = [*map(self.read, (a, b, c))]
        for result, table in zip((first, second), tables, strict=True):
            self.write(result, _look_up(self.read(table), *inputs) & 1)

    def ISETP(self, modifiers, result, unused, a, b, other, lower_words=None):
        a, b = (self.read(side) if "U32" in modifiers else _signed(self.read(side)) for side in (a, b))
        holds = self.read(lower_words) if lower_words and a == b else _COMPARISONS[modifiers[0]](a, b)
        connective = next(_CONNECTIVES[name] for name in modifiers if name in _CONNECTIVES)
        self.write(result, connective(holds, self.read(other)))

    def SEL(self, modifiers, result, a, b, condition):
        self.write(result, self.read(a if self.read(condition) else b))

    def IMNMX(self, modifiers, result, a, b, is_minimum):
        choose = min if self.read(is_minimum) else max
        self.write(result, choose(self.read(a), self.read(b), key=None if "U32" in modifiers else _signed))

    VIMNMX = IMNMX

    def VIADDMNMX(self, modifiers, result, a, b, c, is_minimum):
        self.IMNMX(modifiers, result, hex(self.read(a) + self.read(b)), c, is_minimum)

    # Memory

    def _bytes(self, modifiers, place):
        size = next((_SIZES[name] for name in modifiers if name in _SIZES), 4)
        terms = place.rpartition("[")[2][:-1].replace(".64", "").split("+")
        address = sum(self.read(term[:-4]) if ".U32" in term else self.read(term, 2) for term in terms) % (1 << 64)
        for start, buffer in self.buffers.items():
            if start <= address <= start + len(buffer) - size and address % size == 0:
                return memoryview(buffer)[address - start :][:size]
        raise OutsideTheSandbox(f"{address - MEMORY:+#x} from the start of memory")

    def LDG(self, modifiers, result, place):
        data = self._bytes(modifiers, place)
        value = int.from_bytes(data, "little", signed=bool({"S8", "S16"} & {*modifiers}))
        self.write(result, value, -(-len(data) // 4))

    def STG(self, modifiers, place, source):
        data = self._bytes(modifiers, place)
        data[:] = self.read(source, -(-len(data) // 4)).to_bytes(16, "little")[: len(data)]

    LD, ST = LDG, STG

    def ATOMG(self, modifiers, unused, result, place, expected, new=None):
        if "CAS" not in modifiers:
            raise NotImplementedError(modifiers)
        data = self._bytes(modifiers, place)
        old, words = int.from_bytes(data, "little"), len(data) // 4
        if old == self.read(expected, words):
            self.STG(modifiers, place, new)
        self.write(result, old, words)
