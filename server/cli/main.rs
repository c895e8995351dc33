fn main() {
    dsh::main()
}
