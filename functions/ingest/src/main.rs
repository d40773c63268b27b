fn main() -> std::process::ExitCode {
    shared::lambda::serve_lightly(ingest::handle)
}
