//! `load`, through the real programs and into real databases. Each behaviour is written once, and runs on them all.

mod batches;
mod database;
mod examples;
mod families;
mod faults;
mod function;
mod hosted;
mod keys;
mod merged;
mod particular;
mod proxy;
mod retired;
mod safety;
mod site;
mod snapshots;
mod sqlite;
mod tables;
mod tds;
mod values;

/// Makes a test of each function for each database. SQLite's need no server, and so are never ignored.
#[macro_export]
macro_rules! on_every_database {
    ($($behaviour:ident),* $(,)?) => {
        $crate::on_every_server!($($behaviour),*);
        mod sqlite {$(
            #[test]
            fn $behaviour() {
                super::$behaviour(&$crate::site::Site::new($crate::database::Product::Sqlite));
            }
        )*}
    };
}

/// The same without SQLite. `make test` skips `sql_server` unless its URL is given.
#[macro_export]
macro_rules! on_every_server {
    ($($behaviour:ident),* $(,)?) => {
        $crate::on_every_server!(@ postgres, Postgres, "needs PostgreSQL", $($behaviour),*);
        $crate::on_every_server!(@ mysql, MySql, "needs MySQL", $($behaviour),*);
        $crate::on_every_server!(@ sql_server, SqlServer, "needs SQL Server", $($behaviour),*);
    };
    (@ $module:ident, $product:ident, $why:literal, $($behaviour:ident),*) => {
        mod $module {$(
            #[test]
            #[ignore = $why]
            fn $behaviour() {
                super::$behaviour(&$crate::site::Site::new($crate::database::Product::$product));
            }
        )*}
    };
}
