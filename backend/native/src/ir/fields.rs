//! The text of the records that describe accesses, images and interfaces: `{space=Lds size=4}`.
//!
//! A field that has its usual value is left out, and a flag that is set is just its name.

use std::fmt::{self, Debug, Formatter};

use wavesmith_core::StageKind;

use super::{Access, Argument, Atomic, Image, ImageKind, Interface, Source, Space};

pub trait Field: Debug + PartialEq + Sized {
    fn parse(text: &str) -> Option<Self>;

    fn text(&self) -> String {
        format!("{self:?}")
    }
}

pub trait Record: Sized {
    fn usual() -> Self;
    fn write(&self, f: &mut Formatter<'_>) -> fmt::Result;
    fn set(&mut self, key: &str, text: &str) -> Option<()>;

    /// `text` is what stands between the braces.
    fn parse(text: &str) -> Result<Self, String> {
        let mut record = Self::usual();
        for word in text.split_whitespace() {
            let (key, value) = word.split_once('=').unwrap_or((word, "true"));
            record.set(key, value).ok_or_else(|| format!("`{word}` is no field"))?;
        }
        Ok(record)
    }
}

/// The one of `all` that `Debug` prints as `text`.
pub fn named<T: Debug>(all: impl IntoIterator<Item = T>, text: &str) -> Option<T> {
    all.into_iter().find(|item| format!("{item:?}") == text)
}

macro_rules! fields {
    ($($ty:ty: |$text:ident| $parse:expr;)*) => {
        $(impl Field for $ty {
            fn parse($text: &str) -> Option<Self> {
                $parse
            }
        })*
    };
}

fields! {
    bool: |text| text.parse().ok();
    u8: |text| text.parse().ok();
    u32: |text| text.parse().ok();
    i32: |text| text.parse().ok();
    Option<u16>: |text| inside("Some", text)?.parse().ok().map(Some);
    Atomic: |text| named(Atomic::ALL, text);
    Space: |text| {
        use Space::*;
        named([Global, Flat, Buffer, Lds, Gds, Private], text)
    };
    ImageKind: |text| {
        use ImageKind::{Gather, Load, Lod, Sample, Size, Store};
        let atomics = Atomic::ALL.map(ImageKind::Atomic);
        named([Load, Store, Size, Sample, Gather, Lod].into_iter().chain(atomics), text)
    };
    StageKind: |text| {
        use StageKind::*;
        named([Ls, Hs, Es, Gs, Vs, Ps, Cs, Kernel], text)
    };
}

fn inside<'a>(name: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')
}

impl Field for Argument {
    fn parse(text: &str) -> Option<Self> {
        use Source::*;
        let (source, index) = text.split_once('.')?;
        let sources =
            [Sgpr, SystemSgpr, TrapRegister, Vgpr].into_iter().chain((0..16).map(PixelInput));
        Some(Self { source: named(sources, source)?, index: index.parse().ok()? })
    }

    fn text(&self) -> String {
        format!("{:?}.{}", self.source, self.index)
    }
}

impl<T: Field> Field for Vec<T> {
    fn parse(text: &str) -> Option<Self> {
        text.split(',').map(T::parse).collect()
    }

    fn text(&self) -> String {
        self.iter().map(T::text).collect::<Vec<_>>().join(",")
    }
}

macro_rules! records {
    ($($ty:ty = $usual:expr, [$($field:ident)*];)*) => {
        $(impl Record for $ty {
            fn usual() -> Self {
                $usual
            }

            fn write(&self, f: &mut Formatter<'_>) -> fmt::Result {
                let (usual, mut words) = (Self::usual(), Vec::new());
                $(if self.$field != usual.$field {
                    words.push(match self.$field.text().as_str() {
                        "true" => stringify!($field).to_owned(),
                        text => format!("{}={text}", stringify!($field)),
                    });
                })*
                write!(f, " {{{}}}", words.join(" "))
            }

            fn set(&mut self, key: &str, text: &str) -> Option<()> {
                match key {
                    $(stringify!($field) => self.$field = Field::parse(text)?,)*
                    _ => return None,
                }
                Some(())
            }
        })*
    };
}

records! {
    Access = Access::new(Space::Global, 4), [
        space size offset policy constant volatile indexed formatted format halves second atomic
        sparse speculable speculated no_wrap
    ];
    Image = Image::new(ImageKind::Load, 0), [
        kind dimension components policy unnormalized half_address half_gradients half_data compare
        offset clamp bias gradients level level_zero sparse constant
    ];
    Interface = Interface::default(), [
        kind arguments results max_workgroup_size float_mode reserved_pixel_inputs exports_color
        exports_depth lds_size gds_size private_size kernarg_size relaxed_floats
        must_flush chose_denormals bounds_ignore_nans keeps_helpers exact_bounds
    ];
}
