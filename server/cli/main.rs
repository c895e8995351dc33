fn main() {
    dsh_world::keep_if_asked();
    dsh::main()
}
