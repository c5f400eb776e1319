//! Events as bytes, while they are sorted. With serde this took a fifth of an import.

use super::source::{Attachment, Event, Line, Link, What};

/// Writes values or reads them, so that one function describes a layout for both. A writer returns
/// the value that it is given. A reader ignores that, and returns the next.
pub trait Coder<'a> {
    fn number(&mut self, value: u64) -> u64;
    fn text(&mut self, text: &'a str) -> &'a str;

    #[inline(always)]
    fn small(&mut self, value: u32) -> u32 {
        self.number(value.into()) as u32
    }

    #[inline(always)]
    fn flag(&mut self, flag: bool) -> bool {
        self.number(flag.into()) != 0
    }

    /// A number that is likely to share its upper bits with `other`.
    #[inline(always)]
    fn near(&mut self, other: u64, value: u64) -> u64 {
        self.number(value ^ other) ^ other
    }

    #[inline(always)]
    fn link(&mut self, link: Link) -> Link {
        self.flag(link.is_some()).then(|| self.number(link.unwrap_or(0) as u64) as i64)
    }
}

impl<'a> Coder<'a> for Vec<u8> {
    #[inline(always)]
    fn number(&mut self, value: u64) -> u64 {
        let mut rest = value;
        while rest >= 0x80 {
            self.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.push(rest as u8);
        value
    }

    #[inline]
    fn text(&mut self, text: &'a str) -> &'a str {
        if self.number(text.len() as u64) > 0 {
            self.extend_from_slice(text.as_bytes());
        }
        text
    }
}

/// Reads from the front. Past the end, everything is 0 or empty.
impl<'a> Coder<'a> for &'a [u8] {
    #[inline(always)]
    fn number(&mut self, _: u64) -> u64 {
        let (mut value, mut shift) = (0, 0);
        while let Some(&byte) = self.split_off_first() {
            value |= u64::from(byte & 0x7f).wrapping_shl(shift);
            if byte < 0x80 {
                break;
            }
            shift += 7;
        }
        value
    }

    #[inline]
    fn text(&mut self, _: &str) -> &'a str {
        match self.number(0) as usize {
            0 => "",
            length => {
                str::from_utf8(self.split_off(..length).unwrap_or_default()).unwrap_or_default()
            }
        }
    }
}

impl<'a> Event<'a> {
    /// Writes or reads all but its flags and attachments.
    #[inline(always)]
    pub fn code(&mut self, coder: &mut impl Coder<'a>) {
        (self.process, self.thread) = (coder.link(self.process), coder.link(self.thread));
        self.start = coder.number(self.start);
        (self.at, self.end) = (coder.near(self.start, self.at), coder.near(self.start, self.end));
        self.is_launch_known = coder.flag(self.is_launch_known);
        self.category = coder.link(self.category);
        (self.correlation, self.stack) = (coder.number(self.correlation), coder.number(self.stack));
        self.extdata = coder.text(self.extdata);
        self.what.code(coder);
    }
}

impl What {
    const NO_LINE: Line = Line { agent: None, queue: None, stream: None };
    /// One of each kind, by its rank.
    const BLANKS: [Self; 6] = [
        Self::Region { name: None },
        Self::Sample { track: None },
        Self::Memory { agent: None, freed: false, address: 0, bytes: 0 },
        Self::Dispatch {
            kernel: None,
            line: Self::NO_LINE,
            grid: [0; 3],
            workgroup: [0; 3],
            shared: 0,
            scratch: 0,
        },
        Self::Copy { name: None, source: None, line: Self::NO_LINE, bytes: 0 },
        Self::Malformed,
    ];

    /// The order of kinds at one time: a region must open before what happens in it.
    #[inline(always)]
    pub fn rank(&self) -> u64 {
        match self {
            Self::Region { .. } => 0,
            Self::Sample { .. } => 1,
            Self::Memory { .. } => 2,
            Self::Dispatch { .. } => 3,
            Self::Copy { .. } => 4,
            Self::Malformed => 5,
        }
    }

    #[inline(always)]
    fn code<'a>(&mut self, coder: &mut impl Coder<'a>) {
        let rank = coder.number(self.rank());
        if rank != self.rank() {
            *self = *Self::BLANKS.get(rank as usize).unwrap_or(&Self::Malformed);
        }
        match self {
            Self::Region { name: link } | Self::Sample { track: link } => *link = coder.link(*link),
            Self::Memory { agent, freed, address, bytes } => {
                (*agent, *freed) = (coder.link(*agent), coder.flag(*freed));
                (*address, *bytes) = (coder.number(*address), coder.number(*bytes));
            }
            Self::Dispatch { kernel, line, grid, workgroup, shared, scratch } => {
                (*kernel, *line) = (coder.link(*kernel), line.code(coder));
                grid.iter_mut().for_each(|size| *size = coder.number(*size));
                workgroup.iter_mut().for_each(|size| *size = coder.small(*size));
                (*shared, *scratch) = (coder.small(*shared), coder.small(*scratch));
            }
            Self::Copy { name, source, line, bytes } => {
                (*name, *source) = (coder.link(*name), coder.link(*source));
                (*line, *bytes) = (line.code(coder), coder.number(*bytes));
            }
            Self::Malformed => {}
        }
    }
}

impl Line {
    #[inline(always)]
    fn code<'a>(self, coder: &mut impl Coder<'a>) -> Self {
        let Self { agent, queue, stream } = self;
        Self { agent: coder.link(agent), queue: coder.link(queue), stream: coder.link(stream) }
    }
}

impl<'a> Attachment<'a> {
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        out.flag(matches!(self, Self::Argument(_)));
        match *self {
            Self::Argument((name, kind, value)) => {
                _ = (out.text(name), out.text(kind), out.text(value))
            }
            Self::Reading(counter, value) => {
                _ = (out.number(counter as u64), out.number(value.to_bits()))
            }
        }
    }

    #[inline]
    pub fn read(from: &mut &'a [u8]) -> Self {
        match from.flag(false) {
            true => Self::Argument((from.text(""), from.text(""), from.text(""))),
            false => Self::Reading(from.number(0) as i64, f64::from_bits(from.number(0))),
        }
    }
}
