stoker_test(image stoker)
