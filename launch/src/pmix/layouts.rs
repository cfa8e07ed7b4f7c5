//! Holds the checked-in declarations to the system's `pmix.h`, by a C compiler.

use std::ffi::CStr;
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::sys::*;

/// C expressions that are true if the header agrees with us.
fn claims() -> Vec<String> {
    let mut claims = Vec::new();
    macro_rules! types {
        ($($type:ident $({ $($field:ident),* })?),*) => {$(
            let name = stringify!($type);
            claims.push(format!("sizeof({name}) == {}", size_of::<$type>()));
            claims.push(format!("_Alignof({name}) == {}", align_of::<$type>()));
            $($(
                let field = stringify!($field).trim_end_matches('_');
                claims.push(format!("offsetof({name}, {field}) == {}", offset_of!($type, $field)));
            )*)?
        )*};
    }
    macro_rules! numbers {
        ($($name:ident),*) => { $(claims.push(format!("({}) == {}u", stringify!($name), $name));)* };
    }
    macro_rules! keys {
        ($($name:ident),*) => {$(
            let key = CStr::from_bytes_with_nul($name).unwrap();
            claims.push(format!("!__builtin_strcmp({}, {key:?})", stringify!($name)));
        )*};
    }
    types!(pmix_proc_t { nspace, rank }, pmix_value_t { type_, data }, pmix_info_t { key, flags, value });
    types!(pmix_status_t, pmix_rank_t, pmix_scope_t, pmix_data_type_t, pmix_info_directives_t);
    numbers!(PMIX_SUCCESS, PMIX_GLOBAL, PMIX_BOOL, PMIX_INT, PMIX_UINT32, PMIX_STRING, PMIX_RANK_WILDCARD);
    keys!(PMIX_JOB_SIZE, PMIX_LOCAL_PEERS, PMIX_COLLECT_DATA, PMIX_TIMEOUT);
    claims
}

#[test]
fn the_declarations_agree_with_the_header() {
    let found = Command::new("pkg-config").args(["--cflags", "pmix"]).output();
    let Some(found) = found.ok().filter(|found| found.status.success()) else {
        assert!(std::env::var_os("CI").is_none(), "this test needs pmix.h (libpmix-dev)");
        // Unlike `eprintln!`, this is shown for a test that passes.
        return writeln!(std::io::stderr(), "the check of PMIx's layouts is skipped: it needs pmix.h")
            .unwrap();
    };
    let mut compiler = Command::new("cc");
    compiler.args(String::from_utf8_lossy(&found.stdout).split_whitespace());
    let mut compiler = compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    let claims: String =
        claims().iter().map(|claim| format!("_Static_assert({claim}, {claim:?});\n")).collect();
    write!(compiler.stdin.take().unwrap(), "#include <stddef.h>\n#include <pmix.h>\n{claims}").unwrap();
    assert!(compiler.wait().unwrap().success());
}
