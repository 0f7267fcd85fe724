//! Package caches that outlast a session, one for each workspace. Sharing a cache with the user or
//! with another workspace would let a command poison what they later run.

/// Where the caches are mounted in the jail.
pub const FOLDER: &str = "/run/cache";

/// `XDG_CACHE_HOME` is left alone, since harnesses' programs load their own plugins from there.
const VARIABLES: [(&str, &str); 14] = [
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("CARGO_HOME", "cargo"),
    ("COMPOSER_CACHE_DIR", "composer"),
    ("CONDA_PKGS_DIRS", "conda"),
    ("COREPACK_HOME", "corepack"),
    ("DENO_DIR", "deno"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-modules"),
    ("GRADLE_USER_HOME", "gradle"),
    ("PIP_CACHE_DIR", "pip"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("npm_config_cache", "npm"),
];

pub fn variables() -> impl Iterator<Item = (String, String)> {
    VARIABLES.iter().map(|(name, folder)| ((*name).into(), format!("{FOLDER}/{folder}")))
}
