/// Faster than the system's, and it gives memory back after a burst of work.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    dsh_world::keep_if_asked();
    dsh::main()
}
