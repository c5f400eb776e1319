//! Going through millions of rows.
//!
//! A query that returns its rows stops at each one, and each column then takes several calls. That
//! costs as much as finding the row. So the columns are passed to an aggregate function instead.

use std::ffi::{c_int, c_void};
use std::ptr;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, ffi};

use crate::rocpd::Error;

/// A row's values. SQLite does not enforce a column's type, so each is whatever is there.
pub trait Columns {
    /// `Null` past the last.
    fn value(&self, column: usize) -> ValueRef<'_>;
}

impl Columns for Row<'_> {
    fn value(&self, column: usize) -> ValueRef<'_> {
        self.get_ref(column).unwrap_or(ValueRef::Null)
    }
}

/// A row of a [`scan`].
pub struct Scanned<'a>(&'a [*mut ffi::sqlite3_value]);

impl Columns for Scanned<'_> {
    #[inline(always)]
    fn value(&self, column: usize) -> ValueRef<'_> {
        let Some(&value) = self.0.get(column) else { return ValueRef::Null };
        // SAFETY: SQLite keeps the values until `step` returns. Each is only ever asked for as its
        // own type, so no later call converts it and moves its bytes.
        unsafe {
            let bytes = |start: *const u8| match start.is_null() {
                true => &[][..],
                false => {
                    std::slice::from_raw_parts(start, ffi::sqlite3_value_bytes(value) as usize)
                }
            };
            match ffi::sqlite3_value_type(value) {
                ffi::SQLITE_INTEGER => ValueRef::Integer(ffi::sqlite3_value_int64(value)),
                ffi::SQLITE_FLOAT => ValueRef::Real(ffi::sqlite3_value_double(value)),
                ffi::SQLITE_TEXT => ValueRef::Text(bytes(ffi::sqlite3_value_text(value))),
                ffi::SQLITE_BLOB => ValueRef::Blob(bytes(ffi::sqlite3_value_blob(value).cast())),
                _ => ValueRef::Null,
            }
        }
    }
}

/// Shows `visit` each row of `SELECT columns FROM tables`.
pub fn scan<Visit>(db: &Connection, columns: &str, tables: &str, visit: Visit) -> Result<(), Error>
where
    Visit: FnMut(&Scanned) -> Result<(), Error>,
{
    let mut state = (visit, Ok(()));
    // SAFETY: `state` is what `step` expects. Only this query can call the function, and the next
    // scan replaces it before it runs another.
    let defined = unsafe {
        ffi::sqlite3_create_function_v2(
            db.handle(),
            c"scan".as_ptr(),
            -1,
            ffi::SQLITE_UTF8 | ffi::SQLITE_DIRECTONLY,
            (&raw mut state).cast::<c_void>(),
            None,
            Some(step::<Visit>),
            Some(finish),
            None,
        )
    };
    if defined != ffi::SQLITE_OK {
        return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(defined), None).into());
    }
    let ran = db.query_row(&format!("SELECT scan({columns}) FROM {tables}"), [], |_| Ok(()));
    state.1.and(ran.map_err(Error::from))
}

unsafe extern "C" fn step<Visit>(
    context: *mut ffi::sqlite3_context,
    count: c_int,
    values: *mut *mut ffi::sqlite3_value,
) where
    Visit: FnMut(&Scanned) -> Result<(), Error>,
{
    // SAFETY: the user data is the state of the `scan` that is running, which does not touch it
    // meanwhile. SQLite passes `count` values, and there is at least one.
    unsafe {
        let (visit, outcome) =
            &mut *ffi::sqlite3_user_data(context).cast::<(Visit, Result<(), Error>)>();
        if let Err(error) = visit(&Scanned(&*ptr::slice_from_raw_parts(values, count as usize))) {
            *outcome = Err(error);
            ffi::sqlite3_result_error_code(context, ffi::SQLITE_ABORT);
        }
    }
}

extern "C" fn finish(_: *mut ffi::sqlite3_context) {}
