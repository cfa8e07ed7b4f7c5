//! Writing the emulator's files.

use std::fs;
use std::os::unix::fs::MetadataExt;

use canele_emulator::{FILES, unpack};

#[test]
fn unpacking_again_repairs_what_is_wrong_and_leaves_the_rest() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let inode = |name| fs::metadata(path(name)).unwrap().ino();
    unpack(directory.path()).unwrap();
    let driver = inode("libcuda.so.1");
    fs::write(path("libcudart.so"), "damaged").unwrap();
    fs::remove_file(path("libcuda.so")).unwrap();
    fs::write(path("libcuda.so"), "no link").unwrap();

    unpack(directory.path()).unwrap();
    assert!(FILES.iter().all(|(name, bytes)| fs::read(path(name)).unwrap() == *bytes));
    assert_eq!([inode("libcuda.so.1"), inode("libcuda.so")], [driver; 2]);
}

#[test]
fn a_failure_names_the_file() {
    let error = unpack("/dev/null/emulator".as_ref()).unwrap_err();
    assert!(error.to_string().contains("/dev/null/emulator/libcuda.so.1"), "{error}");
}
