//! Compares our databases with AMD's own schema files, which are not part of this repository.

use rocinstr_rig::Rig;
use rocinstr_skip::{Need, skip};

use crate::database::{names, rows};
use crate::rocpd_writer::one_of_everything;
use rusqlite::Connection;
use std::path::PathBuf;

/// The folder that holds `rocpd_tables.sql` and the view files.
pub struct AmdSchema(PathBuf);

impl AmdSchema {
    pub fn find() -> Option<Self> {
        let in_rocm = || Some(Rig::from_env().rocm()?.join("share/rocprofiler-sdk-rocpd"));
        let named = std::env::var_os("ROCPD_SCHEMA_DIR").map(Into::into);
        let folder = named.or_else(|| in_rocm().filter(|folder| folder.exists()));
        folder.map(Self).or_else(|| skip(Need::RocpdSchema))
    }

    fn run(&self, db: &Connection, file: &str, suffix: &str, guid: &str) {
        let sql = std::fs::read_to_string(self.0.join(file)).unwrap();
        db.execute_batch(&sql.replace("{{uuid}}", suffix).replace("{{guid}}", guid)).unwrap();
    }

    pub fn create(&self, db: &Connection, suffix: &str, guid: &str) {
        self.run(db, "rocpd_tables.sql", suffix, guid);
        self.replace_views(db);
    }

    pub fn replace_views(&self, db: &Connection) {
        let (suffix, guid) = identity(db);
        for view in names(db, "view") {
            db.execute_batch(&format!("DROP VIEW {view}")).unwrap();
        }
        for file in ["rocpd_views.sql", "data_views.sql", "summary_views.sql"] {
            self.run(db, file, &suffix, &guid);
        }
    }
}

fn identity(db: &Connection) -> (String, String) {
    let table = names(db, "table").into_iter().find(|name| name.starts_with("rocpd_metadata"));
    let table = table.unwrap();
    let tag = |tag| rows(db, &format!("SELECT value FROM {table} WHERE tag = '{tag}'")).remove(0);
    (tag("uuid"), tag("guid"))
}

/// All that SQLite knows of a table. It has no pragma for the last two, so they come from its text.
fn describe(db: &Connection, table: &str) -> Vec<String> {
    let mut facts: Vec<_> = [
        "SELECT cid, name, type, \"notnull\", replace(dflt_value, '\"', ''''), pk FROM pragma_table_info(?)",
        "SELECT \"from\", \"table\", \"to\", on_update, on_delete FROM pragma_foreign_key_list(?) ORDER BY 1",
        "SELECT c.name, i.\"unique\" FROM pragma_index_list(?) i, pragma_index_info(i.name) c ORDER BY 1",
        "SELECT sql LIKE '%PRIMARY KEY AUTOINCREMENT%' FROM sqlite_master WHERE name = ?",
    ]
    .iter()
    .flat_map(|sql| rows(db, &sql.replace('?', &format!("'{table}'"))))
    .collect();
    let text = rows(db, &format!("SELECT sql FROM sqlite_master WHERE name = '{table}'")).remove(0);
    facts.extend(text.split("CHECK").skip(1).map(|rest| rest.split("))").next().unwrap().into()));
    facts
}

#[test]
fn tables_columns_types_and_constraints_are_amds() {
    let Some(amd) = AmdSchema::find() else { return };
    let (_folder, ours) = one_of_everything();
    let (suffix, guid) = identity(&ours);
    let theirs = Connection::open_in_memory().unwrap();
    amd.create(&theirs, &suffix, &guid);

    assert_eq!(names(&ours, "table"), names(&theirs, "table"));
    assert_eq!(names(&ours, "view"), names(&theirs, "view"));
    for table in names(&theirs, "table") {
        assert_eq!(describe(&ours, &table), describe(&theirs, &table), "{table}");
    }
    let metadata = "SELECT * FROM rocpd_metadata";
    assert_eq!(rows(&ours, metadata), rows(&theirs, metadata));
}

#[test]
fn amds_views_return_what_ours_do() {
    let Some(amd) = AmdSchema::find() else { return };
    let (_folder, db) = one_of_everything();
    let contents = |view: &String| {
        let mut contents = rows(&db, &format!("SELECT * FROM {view}"));
        contents.sort();
        (rows(&db, &format!("SELECT lower(name) FROM pragma_table_info('{view}')")), contents)
    };
    let views = names(&db, "view");
    let ours: Vec<_> = views.iter().map(contents).collect();
    amd.replace_views(&db);
    for (view, ours) in views.iter().zip(ours) {
        assert_eq!(ours, contents(view), "{view}");
    }
}
