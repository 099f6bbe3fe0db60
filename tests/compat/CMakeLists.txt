add_suite(client_1_0 normops)
add_test(NAME client_1_0 COMMAND test_client_1_0)
