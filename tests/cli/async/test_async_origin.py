"""Whose code a future is, and the line of an .await that a macro wrote, wherever crates lie.

The crates are compiled as Cargo does it: a workspace's in its folder, and any other in its own.
"""

import pytest

from support.futures import all_nodes, hung, snapshot
from support.tools import need, run

SOURCES = {
    "macros": "#[macro_export]\n\n\n\nmacro_rules! wait { ($f:expr) => { $f.await } }\n",
    "helper": """\
pub async fn serve(ready: bool) {
    if !ready { std::future::pending::<()>().await }
    macros::wait!(std::future::pending::<()>())
}
""",
    "app": """\
use std::{future::Future, task::{Context, Waker}};
async fn top() { macros::wait!(helper::serve(true)) }
fn main() {
    let mut future = std::pin::pin!(top());
    let _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    println!("ready");
    loop { std::thread::park() }
}
""",
}
STORE = "cargo/registry/src/index"


def compile_crate(name, folder, out, *flags):
    source = folder / "src" / "lib.rs"
    source.parent.mkdir(parents=True)
    source.write_text(SOURCES[name])
    kind = "bin" if name == "app" else "rlib"
    flags = [f"--crate-name={name}", f"--crate-type={kind}", f"--out-dir={out}", *flags]
    run(need("rustc"), "--edition=2021", "-g", f"-L{out}", *flags, source, cwd=folder)


@pytest.mark.parametrize(
    ("app", "store", "remapped", "is_library"),
    [
        ("app", STORE, "deps", True),
        ("app", "beside", None, False),
        ("app", STORE, None, True),
        ("app", "app/third_party", None, True),
        ("app", "vendor", None, True),
        (f"{STORE}/app-1.0.0", STORE, None, True),
    ],
)
def test_libraries_and_their_macros(app, store, remapped, is_library, tmp_path):
    version = "-1.2.3" if store == STORE else ""
    flags = [f"--remap-path-prefix={tmp_path / store}={remapped}"] if remapped else []
    compile_crate("macros", tmp_path / store / f"macros{version}", tmp_path, *flags)
    flags.append("--extern=macros")
    compile_crate("helper", tmp_path / store / f"helper{version}", tmp_path, *flags)
    (tmp_path / "bin").mkdir()
    flags += ["--extern=helper", f"-L{tmp_path}"]
    compile_crate("app", tmp_path / app, tmp_path / "bin", *flags)

    with hung(tmp_path / "bin" / "app") as child:
        top, serve, _ = all_nodes(snapshot("--pid", child.pid)["roots"])
    assert (top["name"], top["line"], top.get("library")) == ("app::top", 2, None)
    assert (serve["name"], serve["line"]) == ("helper::serve", 3)
    assert serve["file"].endswith(f"helper{version}/src/lib.rs")
    assert serve.get("library", False) == is_library
