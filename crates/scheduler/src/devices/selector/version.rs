//! Kubernetes' functions for semantic versions.

use std::{cmp::Ordering, sync::LazyLock};

use cel::{
    Env, ExecutionError,
    common::{
        types::{BOOL_TYPE, CelBool, STRING_TYPE, Type},
        value::CowVal,
    },
};
pub use semver::Version;

use super::functions::{
    Answer, Declared, Opaque, Ranked, argument, boolean, comparisons, function, integer, method,
    text,
};

impl Ranked for Version {
    fn cel_type() -> &'static Type {
        static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("kubernetes.Semver"));
        &TYPE
    }

    fn rank(&self, other: &Self) -> Ordering {
        self.cmp_precedence(other)
    }
}

pub fn parse(text: &str) -> Result<Version, String> {
    text.parse().map_err(|_| format!("{text:?} is not a semantic version"))
}

pub fn declare(env: &mut Env) -> Declared {
    for types in [&[&STRING_TYPE][..], &[&STRING_TYPE, &BOOL_TYPE]] {
        function(env, "semver", types, |call| Ok(CowVal::owned(Opaque(read(&call)?))))?;
        function(env, "isSemver", types, |call| boolean(read(&call).is_ok()))?;
    }
    let own = Version::cel_type();
    method(env, own, "major", &[], |call| part(&call, |version| version.major))?;
    method(env, own, "minor", &[], |call| part(&call, |version| version.minor))?;
    method(env, own, "patch", &[], |call| part(&call, |version| version.patch))?;
    comparisons::<Version>(env)
}

/// A second argument that is true allows a `v`, leading zeros and missing parts, as in `v1.02`.
fn read(call: &[CowVal]) -> Result<Version, ExecutionError> {
    let version = match argument::<CelBool>(call, 1).is_ok_and(|is_lenient| *is_lenient.inner()) {
        true => parse(&normalized(text(call, 0)?)),
        false => parse(text(call, 0)?),
    };
    version.map_err(|error| ExecutionError::function_error("semver", error))
}

fn normalized(text: &str) -> String {
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let mut next = || {
        let mut part = parts.next().unwrap_or("0");
        while let [b'0', b'0'..=b'9', ..] = part.as_bytes() {
            part = &part[1..];
        }
        part
    };
    format!("{}.{}.{}", next(), next(), next())
}

fn part<'b, 'v>(call: &[CowVal], pick: fn(&Version) -> u64) -> Answer<'b, 'v> {
    integer(pick(&argument::<Opaque<Version>>(call, 0)?.0).try_into().unwrap_or(i64::MAX))
}
