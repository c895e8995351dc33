fn main() {
    println!("{:#}", dsh_protocol::schema());
}
