"""The module `atomic` of tensorwasm.rs: the types of `core::sync::atomic` again, on the `atomic_*` imports."""

from __future__ import annotations

# The methods that take a value and give the old one, with the operation of their import.
_UPDATES = {
    "swap": "xchg",
    **{f"fetch_{operation}": operation for operation in ("add", "sub", "and", "or", "xor", "min", "max")},
}
# Each type, what it holds, and the type of its imports. The last two are for wasm32, which is Rust's stable target.
_TYPES = (
    ("AtomicI32", "i32", "i32"),
    ("AtomicU32", "u32", "u32"),
    ("AtomicI64", "i64", "i64"),
    ("AtomicU64", "u64", "u64"),
    ("AtomicIsize", "isize", "i32"),
    ("AtomicUsize", "usize", "u32"),
)

_MODULE = """\
/// Use this in place of `core::sync::atomic`, whose types are plain loads and stores on this target.
/// The methods are the same. Every ordering acts as `SeqCst`.
#[allow(dead_code)]
pub mod atomic {{
    extern crate core;
    use self::core::cell::UnsafeCell;
    pub use self::core::sync::atomic::Ordering;

    pub fn fence(_: Ordering) {{
        super::atomic_fence()
    }}

    macro_rules! atomic {{
        ($name:ident($int:ty): $load:ident, $store:ident, $cmpxchg:ident; $($method:ident = $import:ident,)*) => {{
            #[derive(Default)]
            #[repr(transparent)]
            pub struct $name(UnsafeCell<$int>);

            unsafe impl Sync for $name {{}}

            impl $name {{
                pub const fn new(value: $int) -> Self {{
                    Self(UnsafeCell::new(value))
                }}

                /// # Safety
                /// The pointer is aligned and valid for `'a`, and no plain access races with an atomic one.
                pub unsafe fn from_ptr<'a>(pointer: *mut $int) -> &'a Self {{
                    unsafe {{ &*pointer.cast() }}
                }}

                pub const fn as_ptr(&self) -> *mut $int {{
                    self.0.get()
                }}

                pub fn get_mut(&mut self) -> &mut $int {{
                    self.0.get_mut()
                }}

                pub fn into_inner(self) -> $int {{
                    self.0.into_inner()
                }}

                pub fn load(&self, _: Ordering) -> $int {{
                    unsafe {{ super::$load(self.as_ptr().cast()) as $int }}
                }}

                pub fn store(&self, value: $int, _: Ordering) {{
                    unsafe {{ super::$store(self.as_ptr().cast(), value as _) }}
                }}

                $(pub fn $method(&self, value: $int, _: Ordering) -> $int {{
                    unsafe {{ super::$import(self.as_ptr().cast(), value as _) as $int }}
                }})*

                pub fn compare_exchange(
                    &self, current: $int, new: $int, _: Ordering, _: Ordering
                ) -> Result<$int, $int> {{
                    let old = unsafe {{ super::$cmpxchg(self.as_ptr().cast(), current as _, new as _) as $int }};
                    if old == current {{ Ok(old) }} else {{ Err(old) }}
                }}

                pub fn compare_exchange_weak(
                    &self, current: $int, new: $int, success: Ordering, failure: Ordering
                ) -> Result<$int, $int> {{
                    self.compare_exchange(current, new, success, failure)
                }}

                pub fn fetch_update(
                    &self, set: Ordering, fetch: Ordering, mut update: impl FnMut($int) -> Option<$int>
                ) -> Result<$int, $int> {{
                    let mut old = self.load(fetch);
                    while let Some(new) = update(old) {{
                        match self.compare_exchange(old, new, set, fetch) {{
                            Ok(_) => return Ok(old),
                            Err(found) => old = found,
                        }}
                    }}
                    Err(old)
                }}
            }}
        }};
    }}

{types}
}}"""


def _type(name: str, holds: str, imported: str) -> str:
    accesses = ", ".join(f"atomic_{operation}_{imported}" for operation in ("load", "store", "cmpxchg"))
    lines = ['    #[cfg(target_pointer_width = "32")]'] if holds != imported else []
    lines += ["    atomic! {", f"        {name}({holds}): {accesses};"]
    lines += [f"        {method} = atomic_{operation}_{imported}," for method, operation in _UPDATES.items()]
    return "\n".join([*lines, "    }"])


def text() -> str:
    return _MODULE.format(types="\n".join(_type(*row) for row in _TYPES))
